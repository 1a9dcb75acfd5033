"""Each algorithm against its paper's rule, in the paper's own terms, and against what it is known for."""

import ast
import inspect

import numpy as np
import pytest

from fedaudio_builtin.algorithms import fedprox
from tests.quadratics import LR, OPTIMUM, START, UNEQUAL, descend, federation_of, gradient, path
from tests.support import change_after, relative_error

SHARES = np.array(UNEQUAL) / sum(UNEQUAL)
ENGINES = ["reference", "processes", "cohort"]
TWO_OF_THREE = {"federation.clients_per_round": 2}


def close(got, expected):
    np.testing.assert_allclose(got, expected, atol=2e-5)


def mean_update(x, extra=lambda y: 0):
    return SHARES @ [descend(i, x, steps, extra) for i, steps in enumerate(UNEQUAL)] - x


def test_fedavgm():
    x, v = START, 0
    for got in path(5, {"name": "fedavgm", "server_lr": 0.5, "momentum": 0.8})[0]:
        v = 0.8 * v + mean_update(x)
        close(got, x := x + 0.5 * v)


def test_fedadagrad():
    x, v = START, 0.3**2
    for got in path(5, {"name": "fedadagrad", "server_lr": 0.2, "tau": 0.3})[0]:
        delta = mean_update(x)
        v = v + delta**2
        close(got, x := x + 0.2 * delta / (np.sqrt(v) + 0.3))


def test_fedyogi():
    x, m, v, signs = START, 0, 0.3**2, set()
    for got in path(8, {"name": "fedyogi", "server_lr": 0.5, "beta1": 0.6, "beta2": 0.7, "tau": 0.3})[0]:
        delta = mean_update(x)
        signs |= set(np.sign(v - delta**2))
        m = 0.6 * m + 0.4 * delta
        v = np.where(v < delta**2, v + 0.3 * delta**2, v - 0.3 * delta**2)
        close(got, x := x + 0.5 * m / (np.sqrt(v) + 0.3))
    assert signs == {-1, 1}


@pytest.mark.parametrize("engine", ENGINES)
def test_fedprox(engine):
    x = START
    for got in path(3, {"name": "fedprox", "mu": 2.0}, engine=engine)[0]:
        close(got, x := x + mean_update(x, lambda y, x=x: 2.0 * (y - x)))


def test_fedprox_is_at_most_twenty_lines():
    body = [node for node in ast.parse(inspect.getsource(fedprox)).body if isinstance(node, ast.ClassDef)]
    assert body[-1].end_lineno - body[0].lineno < 20


@pytest.mark.parametrize(
    "algorithm", [{"name": "fedprox", "mu": 0}, {"name": "moon", "mu": 0}, {"name": "fedavgm", "momentum": 0}]
)
def test_without_its_term_it_is_fedavg(algorithm):
    assert relative_error(change_after(2, {"algorithm": algorithm}), change_after(2)) < 1e-6


@pytest.mark.parametrize("engine", ENGINES)
def test_scaffold(engine):
    x, c, own = START, np.zeros(3), np.zeros((3, 3))
    points, cohorts = path(6, {"name": "scaffold", "server_lr": 0.7}, TWO_OF_THREE, engine=engine)
    for got, cohort in zip(points, cohorts, strict=True):
        ys = {i: descend(i, x, UNEQUAL[i], lambda y, term=c - own[i]: term) for i in cohort}
        for i, y in ys.items():
            own[i] = own[i] - c + (x - y) / (UNEQUAL[i] * LR)
        c = own.mean(axis=0)
        close(got, x := x + 0.7 * (np.mean(list(ys.values()), axis=0) - x))


def test_scaffolds_control_variate_is_still_a_gradient_under_momentum():
    settings = {"algorithm.name": "scaffold", "client.momentum": 0.9, "client.lr": 1e-4}
    with federation_of(settings) as orchestrator:
        orchestrator.run_round(1)
        for i in range(3):
            np.testing.assert_allclose(orchestrator.federation.client_state[i], gradient(i, START), rtol=0.01)


@pytest.mark.parametrize("momentum", [0, 0.5])
def test_fednova(momentum):
    x = START
    a = np.array([sum((1 - momentum**k) / (1 - momentum) for k in range(1, n + 1)) for n in UNEQUAL])
    for got in path(4, {"name": "fednova"}, {"client.momentum": momentum})[0]:
        d = [(x - descend(i, x, n, momentum=momentum)) / (LR * a[i]) for i, n in enumerate(UNEQUAL)]
        close(got, x := x - (SHARES @ a) * LR * (SHARES @ d))


def test_fednova_with_equal_steps_is_fedavg():
    settings = {"client.batch_size": 5, "client.epochs": 3}  # The sizes still differ.
    close(path(4, {"name": "fednova"}, settings)[0], path(4, {"name": "fedavg"}, settings)[0])


@pytest.mark.parametrize("engine", ENGINES)
def test_feddyn(engine):
    theta, h, own = START, 0, np.zeros((3, 3))
    points, cohorts = path(6, {"name": "feddyn", "alpha": 0.8}, TWO_OF_THREE, engine=engine)
    for got, cohort in zip(points, cohorts, strict=True):
        models = np.array(
            [descend(i, theta, UNEQUAL[i], lambda y, i=i, x=theta: 0.8 * (y - x) - own[i]) for i in cohort]
        )
        own[cohort] -= 0.8 * (models - theta)
        h = h - 0.8 / 3 * (models - theta).sum(axis=0)
        close(got, theta := models.mean(axis=0) - h / 0.8)


def test_feddyn_scores_the_cohorts_mean_model():
    with federation_of(
        {"algorithm": {"name": "feddyn", "alpha": 0.8}, "federation.rounds": 1}
    ) as orchestrator:
        orchestrator.run_round(1)
    models = [descend(i, START, n, lambda y: 0.8 * (y - START)) for i, n in enumerate(UNEQUAL)]
    close(orchestrator.evaluated.parameters, np.mean(models, axis=0))


@pytest.mark.parametrize("algorithm", [{"name": "scaffold"}, {"name": "feddyn", "alpha": 1.0}])
@pytest.mark.parametrize("cohort", [3, 2])
def test_drift_correction_reaches_the_optimum(algorithm, cohort):
    points, _ = path(50, algorithm, {"federation.clients_per_round": cohort}, sizes=(5, 5, 5))
    assert np.linalg.norm(points[-1] - OPTIMUM) < 1e-3


def test_fedavg_settles_off_the_optimum():
    points, _ = path(30, {"name": "fedavg"}, sizes=(5, 5, 5))
    close(points[-1], points[-2])
    assert np.linalg.norm(points[-1] - OPTIMUM) > 0.3


def test_fedsam():
    def uphill(i):
        def extra(y):
            g = gradient(i, y)
            return gradient(i, y + 0.4 * g / np.linalg.norm(g)) - g

        return extra

    x = START
    for got in path(3, {"name": "fedsam", "rho": 0.4})[0]:
        close(got, x := SHARES @ [descend(i, x, n, uphill(i)) for i, n in enumerate(UNEQUAL)])
