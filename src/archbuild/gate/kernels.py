"""Are the kernels that a recipe names real? For old archs, upstream often compiles a stub."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from archbuild.cuda.arch import Arch
from archbuild.inspect.binary import Binary

# With CUDA 12.1 and 13.0, for 6.0 to 12.0, an empty kernel takes up to 256 bytes, assert(false)
# up to 512, and a printf before it up to 768. A short loop already takes 1,920.
LARGEST_STUB = 768


def kernel_faults(
    binaries: Sequence[Binary], archs: Sequence[Arch], patterns: Sequence[str]
) -> Iterator[str]:
    for arch in archs if patterns else ():
        sizes: list[tuple[str, int]] = []
        for fatbin in (fatbin for binary in binaries for fatbin in binary.fatbins):
            # The driver takes the nearest cubin, so that is the one that counts.
            usable = [code for code in fatbin.code if code.kind == "sass" and code.runs_on(arch)]
            if usable:
                sizes += max(usable, key=lambda code: code.arch).kernel_sizes().items()
        for pattern in patterns:
            named = [(size, name) for name, size in sizes if fnmatchcase(name, pattern)]
            if not named:
                yield f"No kernel for {arch.gpu} matches {pattern}."
            elif (smallest := min(named))[0] <= LARGEST_STUB:
                yield (
                    f"The kernel {smallest[1]} is a stub of {smallest[0]} bytes on {arch.gpu}: "
                    "its body is compiled out for that arch."
                )
