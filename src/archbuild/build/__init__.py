"""From a plan to a wheel in the wheelhouse."""
