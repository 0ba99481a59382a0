"""`gradfit compare`."""

from argparse import Namespace

from gradfit.cli import console, options
from gradfit.cli.console import Exit
from gradfit.comparison import run_comparison
from gradfit.output import write_text
from gradfit.terminal import printable
from gradfit.wording import counted


def run(args: Namespace) -> Exit:
    stop = options.stop(args)
    options.check_outputs(args)
    with options.task(args) as task:
        dataset, shape = task.design.dataset, task.design.shape
        comparison = run_comparison(task, args.methods, args.rates, stop)
        if args.plot is not None:
            from gradfit import plots

            plots.save(plots.comparison(comparison), args.plot)
        if args.report is not None:
            from gradfit.report import comparison_page

            write_text(args.report, comparison_page(comparison))
    size = f"{counted(shape.rows, 'row')}, {counted(shape.columns, 'feature')}"
    console.result(printable(dataset.description))
    console.result(printable(f"{size}, target {dataset.schema.target}, {args.loss} loss."))
    console.result(f"\n{comparison.table()}")
    for note in dataset.notes:
        console.note(note)
    return Exit.SUCCESS
