"""The command line. Everything heavy is imported inside the commands, so that `--help` is instant."""

import typer

from fedaudio.cli import cache, data, inspect, new_plugin, plugins, report, run

app = typer.Typer(
    help="The federated-learning benchmark for audio.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command()(run.run)
app.command()(report.report)
app.command()(report.dashboard)
app.command()(inspect.inspect)
app.add_typer(data.app, name="data")
app.command()(cache.cache)
app.command()(plugins.plugins)
app.command()(new_plugin.new_plugin)
