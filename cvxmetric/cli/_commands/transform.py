"""``cvxmetric transform``: coordinates in which the learned distance is the Euclidean one."""

from argparse import Namespace

from cvxmetric.cli._model import Model
from cvxmetric.cli._output import DONE, count
from cvxmetric.cli._reading import row_names
from cvxmetric.errors import InputError
from cvxmetric.io import write_table


def run(args: Namespace) -> int:
    """Write each row's id and coordinates."""
    model = Model.load(args.model)
    metric, most = model.metric, max(model.metric.components.shape)
    if args.dims is not None:
        if args.dims > most:
            raise InputError(
                f"--dims is {args.dims}, and the model has {count(most, 'feature')}. "
                f"Give {most} or fewer."
            )
        metric = metric.truncate(args.dims)
    items = model.read_table(args)
    coordinates = metric.transform(items.X).T
    id_name, ids = row_names(items)
    header = [id_name, *(f"component_{j + 1}" for j in range(len(coordinates)))]
    write_table(args.out, header, coordinates, ids=ids, usable=items.usable)
    return DONE
