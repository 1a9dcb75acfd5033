"""pfl under torchrun: a process per core, its load balancing on, and the test set split among them.

On a GPU it is one process, as pfl gives each process a device of its own.
"""

import asyncio
import itertools
import os
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from pfl.aggregate.simulate import SimulatedBackend
from pfl.aggregate.weighting import WeightByDatapoints
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.data import FederatedDataset
from pfl.data.dataset import Dataset
from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
from pfl.metrics import Metrics
from pfl.model.pytorch import PyTorchModel

from ..stock import StockNetwork, initialised, test_loss
from ..workloads import BATCH, LR, Stopwatch, Workload, from_command_line


def main(workload: Workload, cores: int) -> None:
    class Network(StockNetwork):
        def loss(self, ids: torch.Tensor) -> torch.Tensor:
            features, lengths, labels = workload.batch(ids.numpy())
            return F.cross_entropy(self.train()(features, lengths), labels)

        def metrics(self, ids: torch.Tensor) -> dict[str, Any]:
            return {}

    class Model(PyTorchModel):
        # Ids stay on the host, which spares a GPU a wait in each step.
        _prepare_batch: Any = staticmethod(list)

    class AfterRound(TrainingProcessCallback):
        def after_central_iteration(self, *_: Any, **__: Any) -> tuple[bool, Metrics]:
            if watch.trained():
                share = workload.test_batches()[rank::cores]
                loss = torch.tensor(test_loss(network, workload, share))
                if cores > 1:
                    torch.distributed.all_reduce(loss)
                watch.tested(float(loss))
            return False, Metrics()

    def dataset(client: int) -> Dataset:
        return Dataset((torch.from_numpy(np.random.permutation(workload.clients[client])),), str(client))

    asyncio.set_event_loop(asyncio.new_event_loop())  # pfl expects one, which Python 3.14 no longer makes.
    torch.set_num_threads(1)
    rank = int(os.environ.get("RANK", 0))
    network, watch = initialised(Network(workload), workload.device), Stopwatch()
    model = Model(network, torch.optim.SGD, torch.optim.SGD(network.parameters(), lr=1.0))
    order = itertools.cycle(itertools.chain(*workload.cohorts))
    frames = {client: int(workload.lengths[ids].sum()) for client, ids in enumerate(workload.clients)}
    clients = FederatedDataset(dataset, lambda: next(order), user_id_to_weight=frames)
    FederatedAveraging().run(
        NNAlgorithmParams(
            central_num_iterations=len(workload.cohorts),
            evaluation_frequency=10**6,
            train_cohort_size=len(workload.cohorts[0]),
            val_cohort_size=0,
        ),
        SimulatedBackend(clients, None, postprocessors=[WeightByDatapoints()]),
        model,
        NNTrainHyperParams(local_learning_rate=LR, local_num_epochs=1, local_batch_size=BATCH),
        NNEvalHyperParams(local_batch_size=None),
        callbacks=[AfterRound()],
        send_metrics_to_platform=False,
    )
    if rank == 0:
        watch.save(workload)


if __name__ == "__main__":
    main(*from_command_line())
