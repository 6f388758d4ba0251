"""Hands each step to Ray once its inputs are there. A failure stops only the steps that rest on it."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from queue import SimpleQueue
from typing import cast

from idiomgrid.cluster.resources import capacity, live_nodes
from idiomgrid.cluster.train import run_training
from idiomgrid.cluster.workers import run_task
from idiomgrid.pipeline.plan import PlannedCell, judges_of, missing_steps
from idiomgrid.spec.judges import Judges
from idiomgrid.spec.training import Resources
from idiomgrid.store.artifacts import DamagedArtifactError, Store
from idiomgrid.store.steps import Step, carry_out

Failures = dict[str, Exception]
"""The key of each step that failed, to the cause."""


@dataclass(frozen=True)
class Order:
    step: Step
    resources: Resources
    label: str

    @property
    def judges(self) -> Judges | None:
        return judges_of(self.step)


def orders_for(cells: Sequence[PlannedCell], store: Store) -> list[Order]:
    orders: dict[str, Order] = {}
    users = Counter(key for planned in cells for key in planned.record.steps)
    for planned in cells:
        for step in missing_steps(planned, store):
            resources = planned.cell.settings.resources
            if step.runs_on != "trainers":
                resources = resources.model_copy(update={"workers": 1, "spread": False})
            label = step.name if users[step.key] > 1 else f"{planned.cell.label}: {step.name}"
            orders.setdefault(step.key, Order(step, resources, label))
    return list(orders.values())


class Runner:
    def __init__(self, store: Store, on_finish: Callable[[Order, Exception | None], None] = lambda *_: None) -> None:
        self._store, self._on_finish = store, on_finish
        self._outcomes: SimpleQueue[tuple[Order, Exception | None]] = SimpleQueue()
        self._waiting: dict[str, Order] = {}
        self._running: set[str] = set()
        self._failures: Failures = {}

    def complete(self, cells: Sequence[PlannedCell]) -> Failures:
        """Runs what the cells lack, and once more what turns out to be damaged."""
        failures = self.run(orders_for(cells, self._store))
        lasting = {key: error for key, error in failures.items() if not isinstance(error, DamagedArtifactError)}
        if lasting == failures:
            return failures
        again = [planned for planned in cells if lasting.keys().isdisjoint(planned.record.steps)]
        for planned in again:
            planned.source.import_into(self._store)
        return lasting | self.run(orders_for(again, self._store))

    def run(self, orders: Sequence[Order]) -> Failures:
        self._waiting, self._failures = {order.step.key: order for order in orders}, {}
        while self._waiting or self._running:
            ready, nodes = self._ready(), live_nodes()
            for order in ready:
                # One more than fits keeps the workers busy, and makes an autoscaler add a node.
                if not order.judges and len(self._running) <= capacity(order.resources, nodes):
                    self._start(order)
            if self._running:
                self._finish_one()
            else:
                # Only judging is left to do now. Each judge takes all its work in turn, so one GPU is enough.
                self._judge([order for order in ready if order.judges == ready[0].judges])
        return self._failures

    def _ready(self) -> list[Order]:
        unfinished = self._waiting.keys() | self._running
        orders = self._waiting.values()
        return [order for order in orders if unfinished.isdisjoint(step.key for step in order.step.inputs.values())]

    def _judge(self, orders: Sequence[Order]) -> None:
        from idiomgrid.cluster.serve import hosted

        with ExitStack() as hosting:
            service: Future[str] = Future()

            def url() -> str:
                # Judges that failed to start are not started again for each step.
                if not service.done():
                    try:
                        service.set_result(hosting.enter_context(hosted(cast(Judges, orders[0].judges))))
                    except Exception as error:
                        service.set_exception(error)
                return service.result()

            for order in orders:
                self._running.add(self._waiting.pop(order.step.key).step.key)
                self._attempt(order, url)
                self._finish_one()

    def _start(self, order: Order) -> None:
        self._running.add(self._waiting.pop(order.step.key).step.key)
        # A daemon, so that Ctrl-C need not wait for the step to end.
        threading.Thread(target=self._attempt, args=(order,), daemon=True).start()

    def _finish_one(self) -> None:
        order, error = self._outcomes.get()
        self._running.remove(order.step.key)
        if error is not None:
            self._failures[order.step.key] = error
            for key, other in list(self._waiting.items()):
                if any(step.key == order.step.key for step in other.step.chain()):
                    del self._waiting[key]
        self._on_finish(order, error)

    def _attempt(self, order: Order, judge_service: Callable[[], str] | None = None) -> None:
        try:
            # Another job on this store may have made it meanwhile.
            if not self._store.has(order.step.key):
                self._carry_out(order, judge_service)
        except Exception as error:
            self._outcomes.put((order, error))
        else:
            self._outcomes.put((order, None))

    def _carry_out(self, order: Order, judge_service: Callable[[], str] | None) -> None:
        if order.step.runs_on == "driver":
            carry_out(order.step, self._store, judge_service)
        elif order.step.runs_on == "worker":
            run_task(order.step, self._store, order.resources)
        else:
            run_training(order.step, self._store, order.resources)
