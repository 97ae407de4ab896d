"""The option `weights` of image models: torchvision's own by name, or a Hugging Face repository."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.core.model import Model, ModelFiles
from fedcore.core.spec import Spec
from fedcore.util.errors import UserError, located, needing_extra, suggest
from fedcore.util.options import Repository

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclass(frozen=True, kw_only=True)
class WithWeights(Model):
    """One of torchvision's networks, which may start from pretrained weights with a new head."""

    weights: Repository | None = None  # such as IMAGENET1K_V1, or timm/resnet18.a1_in1k

    @property
    def architecture(self) -> str:
        """The name under which torchvision knows it."""
        raise NotImplementedError

    @property
    def pretrained(self) -> str | None:
        weights = self.built_in_option("weights")
        return weights if weights and "/" in weights else None

    def check(self, spec: Spec) -> list[str]:
        if (weights := self.built_in_option("weights")) and not self.pretrained:
            from torchvision.models import get_model_weights

            known = [name.lower() for name in get_model_weights(self.architecture).__members__]
            if weights.lower() not in known:
                raise UserError(
                    f"model.weights: torchvision has no '{weights}' for {self.architecture}; "
                    + suggest(weights, known)
                )
        return super().check(spec)

    def load_pretrained(self, module: nn.Module, head: nn.Module, store: ModelFiles) -> None:
        """Give torchvision's module the weights, if any are named. Its head stays as it is."""
        from fedcore.models.surgery import load_weights

        if self.built_in_option("weights"):
            in_head = set(map(id, head.parameters()))
            names = {name for name, each in module.named_parameters() if id(each) in in_head}
            with located("model.weights"):
                tensors = self._tensors(store)
                load_weights(module, {k: v for k, v in tensors.items() if k not in names}, head)

    def _tensors(self, store: ModelFiles) -> dict[str, Tensor]:
        if self.pretrained:
            with needing_extra("text"):
                from safetensors.torch import load_file

            files = sorted(store.pretrained(self.pretrained).glob("*.safetensors"))
            return {name: tensor for file in files for name, tensor in load_file(file).items()}
        import torch.hub
        from torchvision.models import get_model_weights

        named = get_model_weights(self.architecture)[str(self.weights).upper()]
        try:
            return dict(named.get_state_dict(progress=False, check_hash=True, weights_only=True))
        except (OSError, RuntimeError):
            raise UserError(
                f"could not download {named.url}; get it, and put it in "
                f"{torch.hub.get_dir()}/checkpoints"
            ) from None
