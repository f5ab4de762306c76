"""A module as a `.pte` file, and the check that Inlay ran it."""

import torch
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch.utils._pytree import tree_leaves

from inlay_runtime.executorch import InlayPartitioner, register, report
from tools import samples

register()


class Lowered:
    def __init__(self, module, inputs, options=None, dynamic_shapes=None):
        self.module, self.partitioner = module, InlayPartitioner(options)
        program = torch.export.export(module, inputs, dynamic_shapes=dynamic_shapes)
        lowered = to_edge_transform_and_lower(program, partitioner=[self.partitioner]).to_executorch()
        self.pte = lowered.buffer
        plan = lowered.executorch_program.execution_plan[0]
        self.parts = len(plan.delegates)
        self.host_operators = {operator.name for operator in plan.operators}
        self.method = None

    def load(self, pte=None):
        self.method = Runtime.get().load_program(pte or self.pte).load_method("forward")

    def check(self, *inputs):
        if self.method is None:
            self.load()
        runs = report().runs
        got = self.method.execute(inputs)
        assert report().runs - runs == self.parts > 0
        with torch.no_grad():
            wanted = tree_leaves(self.module(*inputs))
        for output, want in zip(got, wanted, strict=True):
            assert output.dtype == want.dtype
            assert samples.relative_error(output.numpy(), want.numpy()) < samples.FP32_TOLERANCE
