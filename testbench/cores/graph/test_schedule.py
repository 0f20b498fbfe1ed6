import itertools
import random

import pytest

from tailrace.cores.graph import schedule as scheduler
from tailrace.cores.graph.schedule import Problem, Task, Value, schedule, violations


def random_problem(seed, size):
    rng, tasks = random.Random(seed), [Task(0.0)]
    for number in range(1, size):
        reads = tuple({number - 1 if rng.random() < 0.5 else 0, rng.randrange(max(number - 9, 0), number)})
        delay = rng.uniform(0.2, 1)
        kinds = [Task(delay, reads), Task(delay, reads, packed=delay / 3), Task(delay, reads, clocked=True)]
        tasks.append(rng.choices(kinds, [3, 3, 1])[0])
    unread = set(range(size)) - {source for task in tasks for source in task.reads}
    tasks.append(Task(0.0, tuple(unread), clocked=True))
    readers = [tuple(k for k, task in enumerate(tasks) if number in task.reads) for number in range(size)]
    return Problem(tasks, [Value(rng.randint(1, 30), *pair) for pair in enumerate(readers)], budget=1.3)


def register_bits(problem, stages):
    return sum(
        bits * (max(stages[k] - problem.tasks[k].clocked for k in consumers) - stages[producer])
        for bits, producer, consumers in problem.values
    )


@pytest.mark.parametrize("seed", range(25))
def test_no_schedule_is_shorter_or_has_fewer_registers(seed):
    problem = random_problem(seed, 6)
    latency = problem.earliest[-1]

    def legal(latency):
        every = ([0, *inner, latency] for inner in itertools.product(range(latency), repeat=5))
        return [stages for stages in every if not any(violations(problem, stages))]

    stages = schedule(problem, latency)
    assert stages in legal(latency) and not legal(latency - 1)
    assert register_bits(problem, stages) == min(register_bits(problem, other) for other in legal(latency))


@pytest.mark.parametrize("seed", range(5))
def test_windows_keep_a_schedule_legal(seed, monkeypatch):
    monkeypatch.setattr(scheduler, "WINDOW", 16)
    problem = random_problem(seed, 150)
    stages = schedule(problem, problem.earliest[-1])
    assert not list(violations(problem, stages))
    assert register_bits(problem, stages) < register_bits(problem, problem.earliest)


@pytest.mark.parametrize(
    ("last", "stages", "complaint"),
    [
        (Task(0.6, (1,)), [0, 0, 0], "ends at 1.20 ns"),
        (Task(0.1, (1,)), [0, 1, 0], "comes before"),
        (Task(0.1, (1,), clocked=True), [0, 1, 1], "comes before"),
        (Task(0.0, feedback=(1,)), [0, 1, 0], "written in a later stage"),
    ],
)
def test_the_checker_complains(last, stages, complaint):
    (found,) = violations(Problem([Task(0.0), Task(0.6, (0,)), last], [], budget=1.0), stages)
    assert complaint in found


def test_a_task_that_overruns_a_stage_alone_still_gets_one():
    tasks = [Task(0.0), Task(1.2, (0,)), Task(0.0, (1,), clocked=True)]
    problem = Problem(tasks, [Value(8, 0, (1,)), Value(8, 1, (2,))], 1.0)
    assert schedule(problem, problem.earliest[-1]) == [0, 0, 1]
