from . import algorithmic as algorithmic
from . import data as data
from .algorithmic.problem import neural_gpu as neural_gpu
from .analytic import quadratic as quadratic
from .analytic import simple as simple
from .analytic import simple_multi_optimizer as simple_multi_optimizer
from .checks import ProblemError as ProblemError
from .combined import ensemble as ensemble
from .combined import rescaled as rescaled
from .keras_problem import from_keras as from_keras
from .pytorch import from_torch as from_torch
from .supervised import cifar10 as cifar10
from .supervised import classification as classification
from .supervised import digits as digits
from .supervised import fashion_mnist as fashion_mnist
from .supervised import mnist as mnist
from .supervised import regression as regression

__all__: list[str]
