"""Taking off the training mean, and whatever the confounds account for."""

from mindread.decoding.steps.base import FoldModality, Step
from mindread.gp.projection import project_features, project_products


class RemoveConfounds(Step):
    words = "centring"

    def apply(self, block: FoldModality) -> None:
        if block.is_table:
            project_features(block.values, block.basis, block.m)
        else:
            project_products(block.values, block.lengths, block.basis)
