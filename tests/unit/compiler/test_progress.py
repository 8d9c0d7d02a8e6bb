import json
import os

import pytest

from archbuild.compiler.forecast import (
    cpu_seconds_by_toggle,
    files_to_expect,
    recorded_seconds,
    seconds_to_compile,
)
from archbuild.compiler.journal import JOURNAL, Entry, Journal, measured_seconds
from archbuild.compiler.time_left import TimeLeft
from helpers.planning import plan_one


def entry(event, file, time=0, seconds=0, basis="known", compiled=True):
    return Entry(event=event, file=file, time=time, seconds=seconds, basis=basis, compiled=compiled)


def estimates(expected, real, jobs, basis="known"):
    """Play a build in the given order. Yield (share done, estimate / truth) each second."""
    events, free = [], [0] * jobs
    for name, seconds in real.items():
        start = free.pop(free.index(min(free)))
        free.append(start + seconds)
        events.append(entry("started", name, start, expected[name], basis))
        events.append(entry("finished", name, start + seconds))
    left, end = TimeLeft(jobs, {}), max(free)
    for name, seconds in expected.items():
        left.add(entry("planned", name, 0, seconds, basis))
    events.sort(key=lambda each: each.time)
    for now in range(int(end)):
        while events[0].time <= now:
            left.add(events.pop(0))
        yield now / end, (left.seconds(now) or 0) / (end - now)


UNEVEN = {
    f"{number}.cu": seconds for number, seconds in enumerate([120, 90, *[30] * 20, *[5] * 60])
}


@pytest.mark.parametrize("slowness", [0.8, 1, 1.3])
def test_known_times_put_the_estimate_within_30_percent_from_a_tenth_of_the_way(slowness):
    real = {name: seconds * slowness for name, seconds in UNEVEN.items()}
    ratios = [ratio for share, ratio in estimates(UNEVEN, real, jobs=2) if 0.1 <= share <= 0.95]
    assert min(ratios) > 0.7 and max(ratios) < 1.3


def test_a_much_slower_machine_shows_once_the_first_files_are_done():
    real = {name: seconds * 4 for name, seconds in UNEVEN.items()}
    ratios = [ratio for share, ratio in estimates(UNEVEN, real, jobs=2) if 0.25 <= share <= 0.9]
    assert min(ratios) > 0.7 and max(ratios) < 1.3


def test_unknown_files_count_as_the_finished_ones_and_as_nothing_before():
    same = {f"{number}.cu": 50 for number in range(10)}
    ratios = dict(estimates(dict.fromkeys(same, 1), same, jobs=2, basis="guessed"))
    assert {ratio for share, ratio in ratios.items() if share < 0.4} == {0}
    assert ratios[0.4] == ratios[0.6] == 1


@pytest.mark.parametrize(("new_files", "seconds"), [(1, 400), (9, None)])
def test_known_files_stand_for_new_ones_only_if_they_are_most(new_files, seconds):
    left = TimeLeft(1, {"a.cu": 100, "b.cu": 100, "c.cu": 100})
    for number in range(new_files):
        left.add(entry("planned", f"{number}.cu", basis="guessed"))
    assert left.seconds(0) == seconds


@pytest.mark.parametrize(("steps_left", "seconds"), [(5, 100), (300, None)])
def test_there_is_no_estimate_while_most_of_ninjas_files_are_unseen(steps_left, seconds):
    """A backend that calls ninja by its path, as scikit-build-core does, announces no file."""
    left = TimeLeft(2, {})
    left.add(entry("started", "a.cu", 0, 100))
    assert left.seconds(0, steps_left) == seconds


def test_a_cache_hit_says_nothing_about_the_pace():
    left = TimeLeft(1, {"a.cu": 600, "b.cu": 100})
    left.add(entry("started", "a.cu", 0, 600))
    left.add(entry("finished", "a.cu", 1, compiled=False))
    assert left.seconds(1) == 100


@pytest.mark.parametrize(("hits", "seconds"), [(3, 200), (4, 200), (5, None), (8, None)])
def test_there_is_no_estimate_while_most_files_come_from_the_cache(hits, seconds):
    left = TimeLeft(1, {f"{number}.cu": 100 for number in range(10)})
    for number in range(8):
        left.add(entry("started", f"{number}.cu", 0, 100))
        left.add(entry("finished", f"{number}.cu", 100, compiled=number >= hits))
    assert left.seconds(100) == seconds
    for name in ("8.cu", "9.cu"):
        left.add(entry("started", name, 100, 100))
    assert left.seconds(110) == 180


def test_many_cores_still_wait_for_the_longest_file():
    assert TimeLeft(32, UNEVEN).seconds(0) == 120


def test_the_journal_gives_each_whole_sound_line_once(tmp_path):
    first, second = (entry("finished", name, 1, 7, "measured") for name in ("a.cu", "b.cu"))
    escape = json.dumps(first.model_dump() | {"file": "\x1b[2J"})
    text = f"{first.model_dump_json()}\nnoise\n{escape}\n{second.model_dump_json()}\n"
    journal = Journal(tmp_path)
    (tmp_path / JOURNAL).write_text(text[:-9])
    assert journal.new_entries() == [first]
    (tmp_path / JOURNAL).write_text(text)
    assert journal.new_entries() == [second]
    assert measured_seconds(tmp_path) == {"a.cu": 7, "b.cu": 7}


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("elsewhere")])
def test_a_journal_that_is_no_plain_file_is_not_read(tmp_path, make):
    (tmp_path / "elsewhere").write_text(entry("started", "a.cu").model_dump_json() + "\n")
    make(tmp_path / JOURNAL)
    assert Journal(tmp_path).new_entries() == []


def test_only_the_same_release_and_toggles_give_a_forecast(monkeypatch):
    plan = plan_one("vllm==0.3.0", "7.5")
    times = {"a.cu": 100, "b.cu": 60, "c.cpp": 20}
    record = {
        "version": "0.3.0+x",
        "toggles": plan.toggles,
        "archs": ["7.5"],
        "file_seconds": times,
    }
    monkeypatch.setattr("archbuild.compiler.forecast.built_records", lambda name: [record])
    assert (seconds_to_compile(plan, 1), seconds_to_compile(plan, 8)) == (180, 100)
    assert seconds_to_compile(plan_one("vllm==0.3.0", "7.5;8.6"), 1) == 340
    other = plan_one("vllm==0.3.0", "7.5", {"LORA": "OFF"})
    assert seconds_to_compile(other, 1) == 0
    assert recorded_seconds(other) == times


def test_files_of_another_archs_record_are_not_waited_for(monkeypatch):
    plan = plan_one("vllm==0.3.0", "7.5")
    record = {"version": "0.3.0", "toggles": plan.toggles, "file_seconds": {"src/a.cu": 60}}
    for archs, expected in ((["7.5"], {"src/a.cu": 60}), (["8.6"], {})):
        records = [record | {"archs": archs}]
        monkeypatch.setattr("archbuild.compiler.forecast.built_records", lambda _, r=records: r)
        assert files_to_expect(plan) == expected
        assert seconds_to_compile(plan, jobs=1) == 60


def test_a_toggle_with_files_costs_their_time_and_is_in_the_key_only_when_off(monkeypatch):
    whole, dense = (plan_one("vllm==0.35.0", "7.5", toggles) for toggles in ({}, {"MOE": "OFF"}))
    assert whole.toggles["MOE"] == "ON" and "MOE" not in whole.keyed_toggles
    assert dense.keyed_toggles["MOE"] == "OFF" and dense.key != whole.key
    scenarios = [{each.name for each in plan.advice.scenarios} for plan in (whole, dense)]
    assert scenarios[0] - scenarios[1] == {"moe"}

    times = {"src/csrc/moe/grouped_topk_kernels.cu": 100, "src/csrc/sampler.cu": 20}
    record = {"version": "0.35.0", "toggles": whole.keyed_toggles, "archs": ["7.5"]}
    records = [record | {"file_seconds": times}]
    monkeypatch.setattr("archbuild.compiler.forecast.built_records", lambda name: records)
    assert (seconds_to_compile(whole, 1), seconds_to_compile(dense, 1)) == (120, 20)
    assert cpu_seconds_by_toggle(dense)["MOE"] == 100
