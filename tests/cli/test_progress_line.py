import io

from gradfit.cli.progress_line import ProgressLine


def drawn(*reports):
    """What a terminal shows after each report, given as (second, activity, share done)."""
    stream, seconds = io.StringIO(), iter([0, *(report[0] for report in reports)])
    line = ProgressLine(stream, lambda: next(seconds))
    for _, activity, done in reports:
        line(activity, done)
    line.clear()
    return stream.getvalue().split("\r")[1::2]


def test_quick_work_shows_nothing():
    assert drawn((0.1, "reading", 0.5), (0.4, "iteration 1", None)) == []


def test_redrawing_is_throttled_and_covers_the_last_line():
    assert drawn((1, "step 100", None), (1.01, "b", None), (2, "c", None)) == [
        "step 100",
        "c       ",
        " ",
    ]


def test_time_left_follows_each_activity_and_starts_afresh_with_each_pass():
    lines = drawn(
        (0, "pass 1", 0), (5, "iteration 1", None), (10, "pass 1", 0.25),
        (40, "pass 2", 0), (100, "pass 2", 0.2),
    )  # fmt: skip
    assert [line.strip() for line in lines[1:4]] == [
        "pass 1: 25%, 30 s left",
        "pass 2: 0%",
        "pass 2: 20%, 4 min left",
    ]


def test_a_line_never_wraps_or_carries_control_codes():
    line = drawn((1, "面" * 100 + "\x1b", None))[0]
    assert line == "面" * 37 + "\\x1b"
