"""The local index of verified wheels."""
