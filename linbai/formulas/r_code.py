"""The inside of a call, rewritten so that Python computes what R would."""

import ast
import functools

from formulaic.errors import FormulaicError

from linbai.formulas.transforms import FACTORS, SUMMARIES

_LOGICAL = (ast.Compare, ast.BoolOp, ast.Not)


def as_in_r(code: str, *, is_term: bool) -> str:
    """``code`` is Python already. In a term of the right side, true and false are two labels."""
    tree = ast.parse(code, mode="eval").body
    outermost = _called(tree) if isinstance(tree, ast.Call) else "I"
    may_be_logical = outermost in ("I", "ifelse") and any(map(_is_logical, ast.walk(tree)))
    tree = _Meanings().visit(tree)
    return ast.unparse(_call("logical_as_labels", tree) if is_term and may_be_logical else tree)


class _Meanings(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        """A summary of a column is learnt from the pilot, as a spline's knots are."""
        name, inner = _called(node), node.args[0] if len(node.args) == 1 else None
        if name in ("as_numeric", "as_double", "as_integer") and isinstance(inner, ast.Call):
            if _called(inner) in FACTORS:
                inner.func = ast.Name("level_numbers")
            elif _called(inner) == "as_character":
                inner.func = ast.Name("numbers_written")
        self.generic_visit(node)
        if (summary := name.rpartition(".")[2].removeprefix("nan")) not in SUMMARIES:
            return node
        return _call("learnt", node, ast.Constant(summary in ("quantile", "percentile")))

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        """NumPy would take true + true for true."""
        node.left, node.right = map(self._counted, (node.left, node.right))
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return _call("np.logical_not", self.visit(node.operand))
        is_sign = not isinstance(node.op, ast.Invert)
        node.operand = self._counted(node.operand) if is_sign else self.visit(node.operand)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        joined = functools.partial(_call, f"np.logical_{type(node.op).__name__.lower()}")
        return functools.reduce(joined, map(self.visit, node.values))

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        raise FormulaicError(
            "square brackets pick rows, and a term must depend on the settings only"
        )

    def _counted(self, node: ast.expr) -> ast.expr:
        is_plain = not any(map(_is_logical, ast.walk(node)))
        return self.visit(node) if is_plain else _call("counted", self.visit(node))


def _is_logical(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return _called(node).startswith("np.")
    return isinstance(node, _LOGICAL) or isinstance(getattr(node, "value", None), bool)


def _called(node: ast.Call) -> str:
    return ast.unparse(node.func)


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.parse(name, mode="eval").body, list(arguments), [])
