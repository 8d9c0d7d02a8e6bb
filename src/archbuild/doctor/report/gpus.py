"""The GPUs of the machine that fails. A tool's output beats a label, and a label beats prose."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from archbuild.cuda.arch import Arch
from archbuild.cuda.detect import Gpu
from archbuild.cuda.gpu_names import arch_of, known_names, name_at, words_of
from archbuild.cuda.toolkits import known_archs
from archbuild.doctor.report.context import Role, clauses, is_prose, role_of
from archbuild.doctor.report.text import Line

_NAME = (
    r"(?P<name>(?:NVIDIA|Tesla|GeForce|Quadro|GRID|TITAN|Orin|Xavier|[AHLTV]\d)[\w ().-]{0,60}?)"
)
_CAPABILITY = r"(?:sm_)?\(?(?P<major>\d{1,2})(?:[. ]|, ?)?(?P<minor>\d)\b"
_FROM_TOOLS = tuple(
    re.compile(pattern)
    for pattern in (
        # nvidia-smi's table, its -L and -q, and the collect_env of several projects.
        r"\| *\d{1,2} +(?P<name>[A-Za-z][\w ().-]{1,50}?) +(?:On|Off|N/A|WDDM|TCC|MCDM) *\|",
        rf"\bGPU ?\d{{1,2}}(?:,\d{{1,2}}){{0,15}}(?: ?: *| {{2,}}){_NAME}(?: \((?:UUID|arch).*)?$",
        rf"(?:Product Name|gpu\.name|GPU models and configuration) *: *{_NAME}$",
        # What torch, vllm, llama.cpp and others say of the device.
        rf"{_NAME} with CUDA capability {_CAPABILITY}",
        rf"Found GPU\d{{1,2}} {_NAME} which is of \w+ capability (?:\(CC\) )?{_CAPABILITY}",
        rf"Your {_NAME} GPU has compute capability {_CAPABILITY}",
        rf"Device \d{{1,2}}: {_NAME}, compute capability {_CAPABILITY}",
        rf"Found {_NAME} which is too old",
        rf"\b(?:cuda|CUDA):\d{{1,2}} \(?{_NAME}(?: :|, \d+MiB)",
        rf"\bname: {_NAME},? (?:pci bus id: \S+ )?"
        r"(?:major:|compute ?[cC]apability:) (?P<major>\d{1,2})"
        r"(?: minor: |\.)(?P<minor>\d)\b",
        r"name='(?P<name>[\w ().-]{1,60})', major=(?P<major>\d{1,2}), minor=(?P<minor>\d)\b",
    )
)
_CAPABILITY_ALONE = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?:current capability:|your GPU has capability|GPU with CUDA capability) {_CAPABILITY}",
        rf"(?:CUDA device capability:|compatible with CUDA arch|actual =) {_CAPABILITY}0?",
        rf"get_device_capability\(\d?\)\)?\W{{1,8}}{_CAPABILITY}",
        rf"(?<!minimum )(?<!required )"
        rf"compute[ _]cap(?:ability)?(?: detected)? ?[:=] *{_CAPABILITY}",
    )
)
_CAPABILITY_IN_PROSE = re.compile(
    r"(?:compute capability|\bcc)(?: of| is)? ([0-9]{1,2}\.[0-9])\b|\bsm_?([0-9]{2,3})\b",
    re.IGNORECASE,
)
# Said just before a GPU's name, this makes it the writer's own.
_OWNED = re.compile(
    r"\b(?:my|our|this|(?:i|we)(?:'m|'re| am| are)? "
    r"(?:have|own|got|use|using|tried|run|ran|running|on|installed|rented))\b",
    re.IGNORECASE,
)
_LABEL = re.compile(
    r"^\W{0,6}(?:my |the )?(?:gpus?|graphics|video card|cards?|board|device|hardware|accelerator|"
    r"instance|machine)\b[\w ()/]{0,25}[:|=](?P<value>.+)",
    re.IGNORECASE,
)
_NOT_ABOUT_HARDWARE = re.compile(
    r"(?<!\S)(?:[^\s/\\]*[/\\][^\s/\\]*[/\\]\S*|\S+\.(?:json|py|whl|so)\b)"
)
_VENDOR_WORDS = {"nvidia", "tesla", "jetson", "agx", "drive", "quadro"}
# Also a cache level, a paper size, a priority, a person.
_NEEDS_A_VENDOR = {"A2", "L2", "P4", "P6", "Thor", "Xavier", "T10", "M10", "K10"}
_ANOTHER_MACHINE = re.compile(
    r"\b(?:same|other|another|old|previous|rented|colleague|friend|home|built|compiled)\b", re.I
)
_MOST_GPUS = 64
_OPENING_LINES = 4


@dataclass(frozen=True)
class Sighting:
    gpu: Gpu
    line: Line


def failing_gpus(lines: Sequence[Line]) -> list[Sighting]:
    """Empty where the report names none, or several without saying which one fails."""
    from_tools = _distinct([*_from_tools(lines), *_from_csv(lines)])
    if from_tools and all(each.gpu.arch for each in from_tools):
        return from_tools
    resolved = [each for each in from_tools if each.gpu.arch]
    capabilities = _distinct(list(_capabilities(lines)))
    named = _distinct(list(_from_labels(lines))) or _from_prose(lines)
    named = named or ([] if from_tools else _from_any_output(lines))
    if capabilities:
        archs = {each.gpu.arch for each in capabilities}
        named = [each for each in named if each.gpu.arch in archs] or capabilities
    known = {each.gpu.arch for each in resolved}
    return resolved + [each for each in named if each.gpu.arch not in known] or from_tools


def _distinct(sightings: Sequence[Sighting]) -> list[Sighting]:
    """Tools cut and decorate one GPU's name in different ways, so one name per arch is kept."""
    first: dict[object, Sighting] = {}
    for each in sightings:
        if len(first) < _MOST_GPUS:
            first.setdefault(each.gpu.arch or each.gpu.name, each)
    whole_names = [each.gpu.name for each in first.values() if each.gpu.arch]
    return [
        each
        for each in first.values()
        if each.gpu.arch or not any(n.startswith(each.gpu.name.rstrip(". ")) for n in whole_names)
    ]


def _stated_arch(match: re.Match[str]) -> Arch | None:
    groups = match.groupdict()
    arch = Arch(int(groups["major"]), int(groups["minor"])) if groups.get("major") else None
    return arch if arch in known_archs() else None


def _from_tools(lines: Sequence[Line]) -> Iterator[Sighting]:
    for line in lines:
        if not any(hint in line.text for hint in ("|", "GPU", "apabilit", "ame", "Found", ":")):
            continue
        for pattern in _FROM_TOOLS:
            if match := pattern.search(line.text):
                name = match["name"].strip()
                yield Sighting(Gpu(name, _stated_arch(match) or _arch_of_cut(name)), line)
                break


def _arch_of_cut(name: str) -> Arch | None:
    """nvidia-smi ends a long name with dots. It tells if all names that start so agree."""
    if not name.endswith(".."):
        return arch_of(name)
    words = words_of(name)
    is_word_whole = not name.rstrip(".")[-1].isalnum()
    for start in range(len(words)):
        rest = " ".join(words[start:])
        fitting = {
            entry.arch
            for key, entry in known_names().items()
            if (" ".join(key) + " ").startswith(rest + " " * is_word_whole)
        }
        if len(fitting) == 1:
            return fitting.pop()
        if match := name_at(words, start):
            return None if fitting else match[0].arch
    return None


def _from_csv(lines: Sequence[Line]) -> Iterator[Sighting]:
    """nvidia-smi --query-gpu, in any order of columns, with or without its header; Markdown too."""
    for line in lines:
        cells = [cell.strip() for cell in re.split("[,|]", line.text.strip("|"))]
        names = [cell for cell in cells[:6] if len(cell) < 70 and re.fullmatch(_NAME, cell)]
        is_row = len(names) == 1 and all(len(c.split()) <= 2 for c in cells if c != names[0])
        if is_row and re.match(r"NVIDIA |Tesla |GeForce |Quadro |Orin \(", names[0]):
            stated = (
                Arch.parse(cell) for cell in cells if re.fullmatch(r"[0-9]{1,2}\.[0-9]", cell)
            )
            arch = next((each for each in stated if each in known_archs()), arch_of(names[0]))
            is_a_sentence = re.search(r"\b(?:is|and|with|on|fails)\b", names[0])
            if arch and not is_a_sentence and role_of(line.text) is not Role.ELSEWHERE:
                yield Sighting(Gpu(names[0], arch), line)


def _capabilities(lines: Sequence[Line]) -> Iterator[Sighting]:
    for before, line in zip([Line(0, ""), *lines], lines, strict=False):
        # An interactive session has the answer on the line after the question.
        text = f"{before.text} {line.text}" if line.text.startswith("(") else line.text
        text = f"compute_cap: {text}" if before.text == "compute_cap" else text
        for pattern in _CAPABILITY_ALONE if re.search("(?i)cap|arch|actual", text) else ():
            if (match := pattern.search(text)) and (arch := _stated_arch(match)):
                yield Sighting(Gpu(f"a {arch} GPU", arch), line)


def _from_labels(lines: Sequence[Line]) -> Iterator[Sighting]:
    for line in lines:
        if match := _LABEL.match(line.text):
            # "GPU: T4 (fails), A100 (works)"
            for item in re.split(
                r"[,;]|(?<=\))|(?=\()(?!\((?:work|fail|fine|ok|broken))", match["value"]
            ):
                if role_of(item) is not Role.ELSEWHERE:
                    yield from (Sighting(gpu, line) for gpu in _named_in(item, labelled=True))


def _from_prose(lines: Sequence[Line]) -> list[Sighting]:
    written = list(clauses(lines))
    mentions = [(c, found) for c in written if (found := list(_named_in(c.text)))]
    mentions = mentions or [(c, found) for c in written if (found := _capability_in(c.text))]

    def saying(*roles: Role, owned: bool = False) -> list[list[Sighting]]:
        return [
            [Sighting(gpu, clause.line) for gpu in gpus]
            for clause, gpus in mentions
            if clause.role in roles and (not owned or _OWNED.search(clause.text))
        ]

    elsewhere = {each.gpu.arch for group in saying(Role.ELSEWHERE) for each in group}

    def not_elsewhere(groups: list[list[Sighting]]) -> list[list[Sighting]]:
        return [group for group in groups if not {each.gpu.arch for each in group} <= elsewhere]

    for groups in (
        saying(Role.FAILS),
        saying(Role.FAILS, owned=True),
        not_elsewhere(saying(Role.PLAIN)),
        not_elsewhere(saying(Role.PLAIN, owned=True)),
        saying(Role.PLAIN, owned=True),
    ):
        archs = {each.gpu.arch for group in groups for each in group}
        # Several GPUs count only if one clause names them all, as a machine's owner would.
        if any({each.gpu.arch for each in group} == archs for group in groups):
            return _distinct([each for group in groups for each in group])
    # People open with their own machine, and bring up others further down.
    plain = not_elsewhere(saying(Role.PLAIN))
    if plain and plain[0][0].line.number <= _OPENING_LINES:
        is_alone = all(group[0].line.number > plain[0][0].line.number + 2 for group in plain[1:])
        if is_alone and not saying(Role.FAILS):
            return _distinct(plain[0])
    # "Chat works on my T4" may be all that a report says of the T4 on which serving fails.
    everything = _distinct([each for group in saying(*Role) for each in group])
    is_own = saying(Role.PLAIN) or saying(Role.ELSEWHERE, owned=True)
    is_other = any(_ANOTHER_MACHINE.search(clause.text) for clause, _ in mentions)
    return everything if len(everything) == 1 and is_own and not is_other else []


def _from_any_output(lines: Sequence[Line]) -> list[Sighting]:
    """Some tool gave a GPU's full name, and the report has no other."""
    output = (line for line in lines if not is_prose(line.text))
    named = (line for line in output if re.search(r"\b(?:NVIDIA|GeForce|Tesla) ", line.text))
    found = _distinct(
        [Sighting(gpu, line) for line in named for gpu in _named_in(line.text.replace("/", " "))]
    )
    is_about_another = any(role_of(each.line.text) is Role.ELSEWHERE for each in found)
    return found if len(found) == 1 and not is_about_another else []


def _capability_in(text: str) -> list[Gpu]:
    match = _CAPABILITY_IN_PROSE.search(text) if _OWNED.search(text) else None
    arch = Arch.parse(match[1] or match[2]) if match else None
    is_of_a_gpu = re.search(r"(?i)\b(?:gpu|card|device)", text)
    return [Gpu(f"a {arch} GPU", arch)] if arch in known_archs() and is_of_a_gpu else []


def _named_in(text: str, labelled: bool = False) -> Iterator[Gpu]:
    text = re.sub(r"(?i)\b\d{1,2} ?x(?!large)(?=[a-z]|\d{4})|(?<=\d)x\d\b", " ", text)
    # "P40s" and "V100s" are plurals, while the L40S is a GPU of its own with the same arch.
    words = words_of(re.sub(r"(?<=\d)'?s\b(?![ _]v\d)", "", _NOT_ABOUT_HARDWARE.sub(" ", text)))
    position = 0
    while position < len(words):
        before, start = words[position - 1] if position else "", position
        position += 1
        if match := name_at(words, start):
            entry, position = match
            after = words[position] if position < len(words) else ""
            is_instance = entry.name.islower() and " " not in entry.name and len(entry.name) < 4
            is_doubtful = entry.name in _NEEDS_A_VENDOR and before not in _VENDOR_WORDS
            if is_instance and not re.fullmatch(r"\d*x?large|metal|instances?", after):
                continue
            if entry.arch and (labelled or not is_doubtful or after in ("gpu", "card")):
                yield Gpu(entry.name, entry.arch)
        elif re.fullmatch(r"[1-5]0[5-9]0|16[56]0", words[start]):
            after = words[position] if position < len(words) else ""
            is_a_card = before in ("my", "a", "an", "nvidia", "geforce", "two", "dual", "the")
            if labelled or is_a_card or after in ("ti", "super", "gpu", "card"):
                for name in (f"RTX {words[start]}", f"GTX {words[start]}"):
                    yield from [Gpu(name, arch)] if (arch := arch_of(name)) else []
