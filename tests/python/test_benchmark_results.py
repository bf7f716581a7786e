"""The arithmetic between the benchmark's timings and its verdicts."""

from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.chart import MET, MISSED, chart
from benchmarks.machine import Limits
from benchmarks.result import Line, Result
from benchmarks.table import mean_speed, table
from benchmarks.timing import check_agreement, turns
from benchmarks.work import Work


def costs(supple, onnxruntime, openvino):
    return {"Supple": supple, "ONNX Runtime": onnxruntime, "OpenVINO": openvino}


def line(row, speed, target=1):
    return Line(row, Result("a <workload>", costs([1], [speed], [speed]), target))


def test_speed_is_the_median_of_each_rounds_ratio_to_the_faster_peer():
    result = Result("", costs([1, 4, 2], [1, 50, 50], [3, 8, 10]), target=3)
    assert result.figures() == (2.5, 3, 4)
    assert result.met


def test_memory_and_costs_must_stay_below_their_targets():
    assert Result("", costs([3], [4], [9]), target=1, figure="fraction").met
    assert not Result("", costs([5], [4], [9]), target=1, figure="fraction").met
    assert not Result("", {"Supple": [2e-6]}, target=1e-6, figure="cost").met


def test_an_option_is_held_against_its_baseline_in_a_table_of_its_own():
    overhead = Result("option", {"Supple": [5.2, 2.08], "Baseline": [5, 2]}, target=0.03, figure="overhead")
    assert (overhead.value, overhead.met) == (pytest.approx(0.04), False)
    shared, alone = table([Line("b", overhead), line("a", 2)]).split("\n\n")
    assert "OpenVINO" in shared and "Baseline" not in shared
    assert "Baseline" in alone and "+4.0%" in alone and "at most +3.0%" in alone


def test_the_limit_is_the_longer_of_arithmetic_and_uncached_reads():
    limits = Limits(operations_per_second=100, bytes_per_second=10, cache_bytes=20)
    assert Result("", {"Supple": [8]}, work=[Work(200, 30)]).share_of(limits) == 0.25
    assert Result("", {"Supple": [8]}, work=[Work(200, 60)]).share_of(limits) == 0.5


def test_each_row_counts_once_in_the_mean():
    lines = [line("a", 2), line("a", 8), line("a", 100, target=None), line("b", 1), line("c", 100)]
    assert mean_speed(lines, ["a", "b"]) == pytest.approx(2)


def test_every_contender_opens_a_round():
    assert "".join(name for _, name in turns("abc", 3)) == "abcbcacab"


@pytest.mark.parametrize("wrong", [[10, 0.002], [10, np.nan], [10], [[10, 0]]])
def test_a_wrong_output_is_refused(wrong):
    right, near = [np.array([10.0, 0])], [np.array([10, 0.0009])]
    check_agreement(costs(near, right, right))
    with pytest.raises(AssertionError, match="Supple"):
        check_agreement(costs([np.array(wrong, dtype=float)], right, right))


def test_the_chart_marks_a_missed_target():
    picture = ElementTree.fromstring(chart([line("a", 3), line("b", 0.7)]))
    assert [bar.get("fill") for bar in picture.findall("{*}rect")[1:]] == [MET, MISSED]


def test_the_mean_is_given_with_and_without_options():
    with_option = Line("a", Result("", costs([1], [8], [8]), target=1, has_option=True))
    lines = [line("a", 2), with_option, line("b", 2)]
    assert [mean_speed(lines, ["a", "b"], options) for options in (False, True)] == pytest.approx([2, 4])
