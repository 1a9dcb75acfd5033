"""Flower's simulation: a single-threaded Ray actor per core, longest clients first.

There is a node for each place in the cohort, not for each client, which spares Flower from polling
thousands of idle ones. The test set is split among the actors.
"""

import functools
import importlib
import time
from pathlib import Path
from typing import Any

import torch
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation

from fedaudio.sweep.cluster import private_ray

from .. import stock
from ..workloads import Stopwatch, Workload, from_command_line


def main(workload: Workload, cores: int) -> None:
    client, server, folder = ClientApp(), ServerApp(), workload.folder

    @client.train()
    def train(message: Message, context: Context) -> Message:
        own, network, task = _received(folder, message)
        stock.train_client(network, own, task)
        count = MetricRecord({"num-examples": len(own.clients[task])})
        return Message(
            RecordDict({"arrays": ArrayRecord(network.state_dict()), "count": count}), reply_to=message
        )

    @client.evaluate()
    def evaluate(message: Message, context: Context) -> Message:
        own, network, task = _received(folder, message)
        loss = stock.test_loss(network, own, own.test_batches()[task::cores])
        return Message(RecordDict({"test": MetricRecord({"loss": loss})}), reply_to=message)

    @server.main()
    def serve(grid: Grid, context: Context) -> None:
        def ask(kind: str, tasks: Any) -> list[Any]:
            contents = [RecordDict({"arrays": arrays, "task": ConfigRecord({"id": task})}) for task in tasks]
            return list(grid.send_and_receive(list(map(Message, contents, nodes, [kind] * len(nodes)))))

        while len(nodes := list(grid.get_node_ids())) < places:
            time.sleep(0.1)
        arrays: Any = ArrayRecord(stock.initialised(stock.StockNetwork(workload), "cpu").state_dict())
        strategy, watch = FedAvg(), Stopwatch()
        for number, cohort in enumerate(workload.cohorts, 1):
            replies = ask("train", sorted(cohort, key=lambda client: -len(workload.clients[client])))
            arrays, _ = strategy.aggregate_train(number, replies)
            if watch.trained():
                watch.tested(sum(reply.content["test"]["loss"] for reply in ask("evaluate", range(cores))))
        watch.save(workload)

    places = max(len(workload.cohorts[0]), cores)
    backend: Any = {
        "client_resources": {"num_cpus": 1, "num_gpus": 0},
        "init_args": {"num_cpus": cores, "include_dashboard": False},
    }
    with private_ray():
        run_simulation(server, client, places, backend_config=backend)


def _received(folder: Path, message: Any) -> tuple[Workload, torch.nn.Module, int]:
    workload, network = _kept_by_actor(folder)
    network.load_state_dict(message.content["arrays"].to_torch_state_dict())
    return workload, network, message.content["task"]["id"]


@functools.cache
def _kept_by_actor(folder: Path) -> tuple[Workload, torch.nn.Module]:
    workload = Workload(folder)
    return workload, stock.StockNetwork(workload)


if __name__ == "__main__":
    # By its importable name, so that each actor keeps its cache from message to message.
    importlib.import_module(__spec__.name).main(*from_command_line())
