"""One client after another in one process, with torch's threads on every core."""

import torch

from ..stock import StockNetwork, initialised, test_loss, train_client
from ..workloads import Stopwatch, Workload, from_command_line


def main(workload: Workload, cores: int) -> None:
    torch.set_num_threads(cores)
    shared, local = (initialised(StockNetwork(workload), workload.device) for _ in range(2))
    watch = Stopwatch()
    start, own = ([parameter.data for parameter in network.parameters()] for network in (shared, local))
    for cohort in workload.cohorts:
        mean = [torch.zeros_like(value) for value in start]
        examples = sum(len(workload.clients[client]) for client in cohort)
        for client in cohort:
            torch._foreach_copy_(own, start)
            train_client(local, workload, client)
            torch._foreach_add_(mean, own, alpha=len(workload.clients[client]) / examples)
        torch._foreach_copy_(start, mean)
        if watch.trained():
            watch.tested(test_loss(shared, workload, workload.test_batches()))
    watch.save(workload)


if __name__ == "__main__":
    main(*from_command_line())
