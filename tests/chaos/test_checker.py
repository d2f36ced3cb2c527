"""The checker catches each way in which output can be wrong."""

from itertools import islice

import pytest

from answers import OUTPUTS, Answers
from bids import bids
from checker import Checker, Violation

ANSWER = [{"k": number % 2, "id": number, "v": 10 * number} for number in range(8)]


def checker_of(output, answer=ANSWER):
    checker = Checker("out", "k", "id")
    checker.expect(answer)
    for offset, row in enumerate(output):
        checker.see(row, f"offset {offset}")
    return checker


def rows(*numbers):
    return [ANSWER[number] for number in numbers]


def test_keys_may_interleave_in_any_way():
    checker = checker_of(rows(1, 3, 0, 5, 2, 4, 7, 6))
    checker.finish()
    assert checker.matched == 8


@pytest.mark.parametrize(
    ("output", "kind", "shown"),
    [
        (rows(0, 1, 3, 4, 5, 6, 7), "loss", "1: {'k': 0, 'id': 2, 'v': 20}\n"),
        (rows(0, 1, 2, 2, 3, 4, 5, 6, 7), "duplicate", "'id': 2, 'v': 20} at offset 3"),
        (rows(0, 1, 2, 3, 0, 4, 5, 6, 7), "duplicate", "'id': 0, 'v': 0} at offset 4"),
        (rows(0, 1, 4, 3, 2, 5, 6, 7), "order", "'id': 4, 'v': 40} at offset 2"),
        ([ANSWER[0] | {"v": 1}, *ANSWER[1:]], "wrong row", "'id': 0, 'v': 1} at offset 0"),
    ],
)
def test_a_fault_within_the_output_is_caught_at_once(output, kind, shown):
    with pytest.raises(Violation) as caught:
        checker_of(output).check()
    assert caught.value.kind == kind
    assert shown in str(caught.value)


@pytest.mark.parametrize(
    ("output", "awaited", "kind"),
    [
        (ANSWER[:-1], rows(7), "loss"),
        (rows(0, 2, 4, 6), rows(1, 3, 5, 7), "loss"),
        (ANSWER + rows(7), [], "duplicate"),
        ([*ANSWER, {"k": 9, "id": 9, "v": 0}], [], "wrong row"),
    ],
)
def test_a_fault_at_its_end_is_caught_when_it_is_whole(output, awaited, kind):
    checker = checker_of(output)
    assert checker.check() == awaited
    with pytest.raises(Violation) as caught:
        checker.finish()
    assert caught.value.kind == kind


def test_output_that_ran_ahead_is_judged_when_the_answer_comes():
    checker = checker_of(rows(0, 1, 2, 3, 3), ANSWER[:4])
    assert checker.check() == []
    checker.expect(ANSWER[4:])
    with pytest.raises(Violation, match="duplicate"):
        checker.check()


def test_answers_given_in_parts_are_the_whole_answer(tmp_path):
    fed = list(islice(bids(1), 3000))
    whole = Answers(tmp_path).settle(fed, ended=True)
    answers = Answers(tmp_path)
    parts = [answers.settle(fed[:count]) for count in (1000, 1000, 1630)]
    parts.append(answers.settle(fed, ended=True))
    for name, output in OUTPUTS.items():
        assert parts[0][name]
        checker = Checker(name, output.key, output.rank)
        checker.expect(whole[name])
        for part in parts:
            for row in part[name]:
                checker.see(row, "a part")
        checker.finish()
