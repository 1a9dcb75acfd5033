import math

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import nn

import fedaudio


class FedCorr(fedaudio.Algorithm):
    """FedCorr (Xu et al., 2022): finds the clients with wrong labels, and corrects them.

    Stage 1 passes the model from client to client, with mixup. After each pass, the clients whose
    predictions have a high intrinsic dimension are taken for noisy, and their examples of the highest loss
    are relabelled. Stage 2 is FedAvg on the clean clients, whose model then relabels the noisy ones.
    Stage 3 is FedAvg on all.
    """

    passes: PositiveInt = 5
    """Over all the clients in stage 1, a cohort a round. Fewer if they would take over half of the rounds."""
    finetune: float = Field(0.5, ge=0, lt=1)
    """Stage 2's share of the rounds after stage 1."""
    beta: NonNegativeFloat = 5.0
    """Stage 1 adds beta * noise level * |w - global| ** 2 to a client's loss."""
    mixup: NonNegativeFloat = 1.0
    """Mixup's α in stage 1. 0 turns it off."""
    neighbours: int = Field(20, ge=2)
    """How many the local intrinsic dimension is estimated from."""
    relabel_ratio: float = Field(0.5, ge=0, le=1)
    """The share of a client's suspect examples that a pass may relabel."""
    confidence: float = Field(0.5, ge=0, le=1)
    """A prediction replaces a label only if its probability is above this."""
    clean_level: float = Field(0.1, ge=0, le=1)
    """The highest estimated noise level that takes part in stage 2."""

    voids_privacy = "the server sees single clients' updates and noise levels"
    voids_robustness = "its first stage takes on each client's update alone"

    def round(self, federation: "fedaudio.Federation") -> None:
        number, rounds, population = self.context.round, self.context.rounds, self.context.population
        a_pass = math.ceil(population / federation.cohort_size)
        stage_1 = a_pass * min(self.passes, max(rounds // 2 // a_pass, 1))
        stage_2 = stage_1 + int(self.finetune * (rounds - stage_1))
        levels = federation.state.setdefault("levels", [0.0] * population)

        if number <= stage_1:
            self.visit(federation, part=(number - 1) % a_pass, parts=a_pass)
            if number % a_pass == 0:
                self.estimate_and_correct(federation)
            return
        if number == stage_2 + 1:
            for i in federation.state["noisy"]:
                self.relabel(federation, federation.clients[i])
        clean = [i for i, level in enumerate(levels) if level <= self.clean_level]
        cohort = federation.sample(among=clean if clean and number <= stage_2 else None)
        federation.server_step(federation.aggregate(federation.train(cohort)))

    def visit(self, federation: "fedaudio.Federation", part: int, parts: int) -> None:
        """Some clients train in turn, and each scores its examples with the model that it made."""
        state = federation.state
        if part == 0:
            state["order"] = self.context.rng("order").permutation(self.context.population).tolist()
        for i in federation.present(state["order"][part::parts]):
            pull = 2 * self.beta * state["levels"][i]
            federation.weights = federation.train([i], pull=pull, state={"mixup": self.mixup}).trained(0)
            ids = federation.clients[i]
            logits = federation.predict(ids).cpu().double()
            if not logits.isfinite().all():
                return  # The run has diverged, and is about to be told so.
            lid = intrinsic_dimension(logits.softmax(dim=1).numpy(), self.neighbours)
            losses = F.cross_entropy(logits, torch.from_numpy(federation.labels[ids]), reduction="none")
            earlier = federation.client_state.get(i, {}).get("lids", [])
            federation.client_state[i] = {"lids": earlier + ([lid] if lid else []), "losses": losses}

    def estimate_and_correct(self, federation: "fedaudio.Federation") -> None:
        scored = {i: scores for i, scores in federation.client_state.items() if scores["lids"]}
        high = in_upper_group(np.array([np.mean(scores["lids"]) for scores in scored.values()]))
        noisy = federation.state["noisy"] = [i for i, is_high in zip(scored, high, strict=True) if is_high]
        levels = federation.state["levels"] = [0.0] * self.context.population
        for i in noisy:
            losses = scored[i]["losses"].cpu().numpy()
            suspects = int(in_upper_group(losses).sum())
            levels[i] = suspects / len(losses)
            worst = np.argsort(-losses, kind="stable")[: int(self.relabel_ratio * suspects)]
            self.relabel(federation, federation.clients[i][worst])
        self.context.log("fedcorr/noisy_clients", len(noisy))

    def relabel(self, federation: "fedaudio.Federation", ids: np.ndarray) -> None:
        """One client's examples, wherever the global model is confident."""
        if not len(ids):
            return
        probability, predicted = federation.predict(ids).softmax(dim=1).cpu().max(dim=1)
        labels = np.where(probability > self.confidence, predicted, federation.labels[ids])
        changed = self.context.logged.get("fedcorr/relabelled", 0) + (labels != federation.labels[ids]).sum()
        federation.labels[ids] = labels
        federation.count_vectors(1)
        self.context.log("fedcorr/relabelled", changed)

    def classifier(self, network: nn.Module) -> "fedaudio.Classifier | None":
        from fedaudio_builtin.algorithms.steps.mixup import Mixup

        return Mixup(network) if self.mixup else None


def intrinsic_dimension(points: np.ndarray, neighbours: int) -> float | None:
    """The mean of -1 / mean(log(r / max(r))), with r a point's distances to its nearest neighbours."""
    from sklearn.neighbors import NearestNeighbors

    if len(points) < 3:
        return None
    search = NearestNeighbors(n_neighbors=min(neighbours, len(points) - 1), algorithm="ball_tree")
    r = search.fit(points).kneighbors()[0].clip(min=1e-12)
    spread = np.log(r / r[:, -1:]).mean(axis=1)
    spread = spread[spread < -1e-6]  # Neighbours that are all as far as each other say nothing.
    return float(np.mean(-1 / spread)) if len(spread) else None


def in_upper_group(values: np.ndarray) -> np.ndarray:
    """Which values a mixture of two Gaussians gives to the one with the higher mean."""
    from sklearn.mixture import GaussianMixture

    if len(np.unique(values)) < 2:
        return np.zeros(len(values), bool)
    mixture = GaussianMixture(2, random_state=0)
    return mixture.fit_predict(values[:, None]) == mixture.means_.argmax()
