"""The core's layers rewritten for one CPU core, with the same parameters and the same results."""

from fedaudio.engines.processes.twins.conv import ConvBlockTwin
from fedaudio.engines.processes.twins.dropout import DropoutTwin
from fedaudio.engines.processes.twins.gru import BiGRUTwin
from fedaudio.engines.processes.twins.mean import MaskedMeanTwin

TWINS = ConvBlockTwin, DropoutTwin, BiGRUTwin, MaskedMeanTwin
