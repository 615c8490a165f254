import threading

from hubspark.formats.parquet.stages import Stage


def first_of(weights, budget):
    """What has been started by the time that the first item is handed on."""
    started = []

    def start(weight):
        started.append(weight)
        return weight

    next(Stage(start, lambda _: None, budget)(weights, gently=False))
    return started


def test_work_is_begun_ahead_until_the_budget_is_spent():
    assert first_of([4, 0, 4, 4, 4], budget=10) == [4, 0, 4, 4]


def test_an_item_that_waits_for_nothing_is_handed_on_before_the_next_is_begun():
    assert first_of([0, 0, 4], budget=10) == [0]


def test_only_items_with_a_weight_are_finished_in_another_thread():
    finishers = {}

    def finish(weight):
        finishers[weight] = threading.current_thread()

    stage = Stage(lambda weight: weight, finish, budget=10, threads=2)
    assert list(stage([1, 0], gently=False)) == [1, 0]
    assert finishers[0] is threading.current_thread() is not finishers[1]
