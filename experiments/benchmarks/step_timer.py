"""Times the trainer's steps, with its input pipeline. Takes `train`'s flags, and prints JSON."""

import itertools
import json
import os
import sys
import time

WARM_UP_STEPS = 3


def main() -> None:
    if cores := int(os.environ.get("BENCHMARK_CORES", 0)):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    from amzn_match.cli.flags import Arguments
    from amzn_match.config import ModelSettings, RunSettings, TrainSettings
    from amzn_match.training.distribute.placement import make_strategy
    from amzn_match.training.input.data import TrainingData
    from amzn_match.training.recipe import Recipe

    arguments = Arguments(sys.argv[1:])
    run = arguments.settings(RunSettings)
    strategy, data = make_strategy(run), TrainingData(arguments["data_dir"])
    recipe = Recipe(data, arguments.settings(ModelSettings), arguments.settings(TrainSettings), 0)
    placement, plan, source = recipe.placement(strategy, run), recipe.plan, recipe.source()
    trainer = recipe.trainer(placement)
    losses = trainer.train(source.steps(0, False), 0)
    list(itertools.islice(losses, WARM_UP_STEPS))
    start = time.perf_counter()
    float(list(itertools.islice(losses, plan.steps))[-1])
    seconds = (time.perf_counter() - start) / plan.steps
    losses.close()

    sent = 0
    if placement.splits_batch:
        rows = len(trainer.lay_out(next(source.steps(0, False)))[0].rows)
        sent = 4 * rows * (plan.embedding_dim + 1)
    elif placement.replicas > 1:
        sent = 4 * 3 * plan.batch_size
    owned = [part.variable for replica in trainer.replicas.values() for part in replica.parts()]
    result = {
        "step_seconds": seconds,
        "pairs_per_second": plan.batch_size / seconds,
        "table_rows": data.vocabulary.rows,
        "state_gb": sum(4 * variable.shape.num_elements() for variable in owned) / 1e9,
        "hinge_bytes_sent": sent,
    }
    placement.wait_for_workers()
    print(json.dumps(result))


if __name__ == "__main__":
    main()
