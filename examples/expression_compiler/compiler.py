"""Compiles a tiny language of integers to a Plait program, with nothing of Plait but its schema.

usage: python compiler.py SOURCE OUTPUT.pb
"""

import ast
import itertools
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import program_pb2 as pb

OPERATORS = {
    ast.Add: "Add",
    ast.Sub: "Sub",
    ast.Mult: "Mul",
    ast.Div: "Div",
    ast.USub: "Neg",
    ast.Not: "Not",
    ast.Eq: "Equal",
    ast.Lt: "Less",
    ast.LtE: "LessOrEqual",
    ast.Gt: "Greater",
    ast.GtE: "GreaterOrEqual",
}


class CompileError(Exception):
    """Its message begins with a place in the source."""


class Compiler:
    """The program that is being written."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.program = pb.Program(version=1, opset=21)
        self.numbers = itertools.count()

    def location(self, node: ast.stmt | ast.expr) -> str:
        return f"{self.path}:{node.lineno}:{node.col_offset + 1}"

    def error(self, node: ast.stmt | ast.expr, message: str) -> CompileError:
        return CompileError(f"{self.location(node)}: {message}")

    def fresh(self) -> str:
        return f"%{next(self.numbers)}"

    def literal(self, node: ast.expr) -> dict[str, Any]:
        """The fields of a `Tensor`, for an integer or a list of them."""
        items = node.elts if isinstance(node, ast.List) else [node]
        shape = [len(items)] if isinstance(node, ast.List) else []
        return {"dtype": pb.INT64, "shape": shape, "ints": [self.integer(item) for item in items]}

    def integer(self, node: ast.expr) -> int:
        match node:
            case ast.Constant(int(value)) if value < 2**63:
                return int(value)
            case ast.UnaryOp(ast.USub(), operand):
                return -self.integer(operand)
        raise self.error(node, "expected an integer of 64 bits")

    def compile(self, statements: list[ast.stmt]) -> None:
        main = Scope(self, {})
        for node in statements:
            match node:
                case ast.AnnAssign(ast.Name(name), ast.Name("input"), None):
                    main.block.inputs.add(name=name, dtype=pb.INT64)
                    main.variables[name] = main.emit(node, "Identity", [name])
                case ast.AnnAssign(ast.Name(name), ast.Name("state"), ast.expr() as initial):
                    self.program.state.add(name=name, **self.literal(initial))
                    main.variables[name] = main.emit(node, "Identity", [name])
                case ast.Return(ast.expr() as results) if node is statements[-1]:
                    for result in results.elts if isinstance(results, ast.Tuple) else [results]:
                        if not isinstance(result, ast.Name):
                            raise self.error(result, "only variables can be returned")
                        main.emit(result, "Identity", [main.expression(result)], [result.id])
                        main.block.outputs.append(result.id)
                case _:
                    main.statement(node)
        # Only an entry's own ops may assign state.
        for state in self.program.state:
            main.emit(statements[-1], "Identity", [main.variables[state.name]], [state.name])


class Scope:
    """A new block, and the variable of the program that now holds each name of the source."""

    def __init__(self, compiler: Compiler, variables: dict[str, str]) -> None:
        self.compiler = compiler
        self.variables = dict(variables)
        self.index = len(compiler.program.blocks)
        self.block = compiler.program.blocks.add()

    def emit(
        self,
        node: ast.stmt | ast.expr,
        op_type: str,
        inputs: Sequence[str],
        outputs: Sequence[str] = (),
        /,
        **attributes: int,
    ) -> str:
        """Appends an op, and returns its first result. Plait's errors will name `node`'s place."""
        outputs = outputs or [self.compiler.fresh()]
        op = self.block.ops.add(type=op_type, inputs=inputs, outputs=outputs)
        op.location = self.compiler.location(node)
        for key, value in attributes.items():
            op.attrs.add(key=key).value.i = value
        return outputs[0]

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign([ast.Name(name)], value):
                self.variables[name] = self.expression(value)
            case ast.While(orelse=[]):
                self.loop(node)
            case _:
                raise self.compiler.error(node, "the language has no such statement")

    def loop(self, node: ast.While) -> None:
        """The loop carries the names that its body assigns. Any new ones are local to a turn."""
        assigned = {
            each.id
            for each in ast.walk(node)
            if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
        }
        carried = sorted(assigned & self.variables.keys())
        if not carried:
            raise self.compiler.error(node, "the loop changes no variable")
        fresh = self.compiler.fresh

        # The body takes the turn's number, the condition and the carried values, and gives the next
        # condition and values.
        body = Scope(self.compiler, self.variables | {name: fresh() for name in carried})
        for name in fresh(), fresh(), *(body.variables[name] for name in carried):
            body.block.inputs.add(name=name)
        for statement in node.body:
            body.statement(statement)
        body.block.outputs.append(body.expression(node.test))
        body.block.outputs.extend(body.variables[name] for name in carried)

        # "" leaves out the greatest number of turns.
        inputs = ["", self.expression(node.test), *(self.variables[name] for name in carried)]
        results = {name: fresh() for name in carried}
        self.emit(node, "Loop", inputs, list(results.values()), body=body.index)
        self.variables |= results

    def branch(self, node: ast.expr) -> int:
        scope = Scope(self.compiler, self.variables)
        scope.block.outputs.append(scope.expression(node))
        return scope.index

    def expression(self, node: ast.expr) -> str:
        """Returns the variable that holds its value."""

        def apply(op_type: str, *operands: ast.expr, **attributes: int) -> str:
            return self.emit(node, op_type, [*map(self.expression, operands)], **attributes)

        match node:
            case ast.Name(name) if name in self.variables:
                return self.variables[name]
            case ast.Name(name):
                raise self.compiler.error(node, f'"{name}" has no value')
            case ast.Constant() | ast.List():
                name = self.compiler.fresh()
                self.compiler.program.constants.add(name=name, **self.compiler.literal(node))
                return name
            case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
                return apply(OPERATORS[type(op)], operand)
            case ast.BinOp(a, ast.Mod(), b):
                # The remainder of Div, which rounds toward zero.
                return apply("Mod", a, b, fmod=1)
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]) if type(op) in OPERATORS:
                return apply(OPERATORS[type(op)], a, b)
            case ast.Subscript(table, index):
                return apply("Gather", table, index)
            case ast.IfExp(test, yes, no):
                return apply("If", test, then_branch=self.branch(yes), else_branch=self.branch(no))
        raise self.compiler.error(node, "the language has no such expression")


def compile_source(source: str, path: str) -> Any:
    """Returns a `Program` message. `path` is for locations."""
    if "\0" in source:
        lines = source[: source.index("\0")].split("\n")
        raise CompileError(f"{path}:{len(lines)}:{len(lines[-1]) + 1}: a null character")
    compiler = Compiler(path)
    try:
        statements = ast.parse(source, path).body
        if not statements or not isinstance(statements[-1], ast.Return):
            raise CompileError(f"{path}: the last statement must be `return`")
        compiler.compile(statements)
    except SyntaxError as error:
        raise CompileError(f"{path}:{error.lineno}:{error.offset}: {error.msg}") from None
    except (RecursionError, MemoryError):  # Python's parser raises either.
        raise CompileError(f"{path}: an expression is too long; assign its parts first") from None
    return compiler.program


def main(arguments: list[str]) -> None:
    if len(arguments) != 2:
        sys.exit(__doc__)
    source, output = arguments
    try:
        program = compile_source(Path(source).read_text(encoding="utf-8"), source)
        Path(output).write_bytes(program.SerializeToString())
    except (CompileError, OSError, UnicodeError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(sys.argv[1:])
