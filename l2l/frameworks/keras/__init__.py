"""l2l's nets as a Keras optimizer. This much doesn't load Keras."""

from importlib import import_module
from types import ModuleType

REGISTERED_NAME = "l2l>KerasOptimizer"


class _StandIn:
    """Lets Keras open a saved model after a bare `import l2l`, and loads the real class only then."""

    @staticmethod
    def from_config(config: dict[str, object]) -> object:
        return import_module("l2l.frameworks.keras.optimizer").KerasOptimizer.from_config(config)


def register_optimizer_name(keras: ModuleType) -> None:
    """Tells Keras of the optimizer's name, once Keras has been imported."""
    keras.saving.get_custom_objects().setdefault(REGISTERED_NAME, _StandIn)
