"""One client after another in one process, with torch's threads on every core."""

import copy

import torch

from ..stock import StockNetwork, initialised, test_loss, train_client
from ..workloads import Stopwatch, Workload, from_command_line


def main(workload: Workload, cores: int) -> None:
    torch.set_num_threads(cores)
    shared = initialised(StockNetwork(workload))
    local, watch = copy.deepcopy(shared), Stopwatch()
    for cohort in workload.cohorts:
        start = shared.state_dict()
        mean = {name: torch.zeros_like(value) for name, value in start.items()}
        examples = sum(len(workload.clients[client]) for client in cohort)
        for client in cohort:
            local.load_state_dict(start)
            train_client(local, workload, client)
            for name, value in local.state_dict().items():
                mean[name].add_(value, alpha=len(workload.clients[client]) / examples)
        shared.load_state_dict(mean)
        if watch.trained():
            watch.tested(test_loss(shared, workload, workload.test_batches()))
    watch.save(workload)


if __name__ == "__main__":
    main(*from_command_line())
