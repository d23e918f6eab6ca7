"""MaxCompute's order of operators, where sqlglot has another: to it `^`, `||`, `&` and `|` are all alike."""

from __future__ import annotations

from collections.abc import Iterator

from sqlglot import exp

_RANKS: dict[type[exp.Expr], int] = {
    exp.BitwiseOr: 1,
    exp.BitwiseAnd: 2,
    exp.DPipe: 3,
    **dict.fromkeys([exp.Add, exp.Sub], 4),
    **dict.fromkeys([exp.Mul, exp.Div, exp.Mod, exp.IntDiv], 5),
    exp.BitwiseXor: 6,
}
_MISRANKED = (exp.BitwiseOr, exp.BitwiseAnd, exp.DPipe, exp.BitwiseXor)


def regroup(tree: exp.Expr) -> exp.Expr:
    """Rebuild every run of operators that has no brackets. The tree is changed, and may get a new root."""
    holder = exp.Paren(this=tree)
    for run in [node for node in tree.find_all(*_MISRANKED) if type(node.parent) not in _RANKS]:
        parts = list(_as_written(run))
        run.replace(exp.Null()).replace(_grouped(parts))
    root: exp.Expr = holder.this
    return root.pop()


def _as_written(run: exp.Expr) -> Iterator[exp.Expr]:
    """Yield a run's operands and operators as written. A run can be thousands long, so do not recurse."""
    waiting: list[exp.Expr] = []
    node = run
    while True:
        while type(node) in _RANKS:
            waiting.append(node)
            node = node.this
        yield node
        if not waiting:
            return
        operator = waiting.pop()
        yield operator
        node = operator.expression


def _grouped(parts: list[exp.Expr]) -> exp.Expr:
    operands = [parts[0]]
    operators: list[exp.Expr] = []

    def apply_down_to(rank: int) -> None:
        while operators and _RANKS[type(operators[-1])] >= rank:
            operator = operators.pop()
            operator.set("expression", operands.pop())
            operator.set("this", operands.pop())
            operands.append(operator)

    for operator, operand in zip(parts[1::2], parts[2::2], strict=True):
        apply_down_to(_RANKS[type(operator)])
        operators.append(operator)
        operands.append(operand)
    apply_down_to(0)
    return operands[0]
