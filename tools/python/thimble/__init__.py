"""Small language and vision models on a CPU, in one fixed block of memory.

    model = thimble.Model("hf:HuggingFaceTB/SmolLM2-135M-Instruct", budget="88MiB")
    print(model.chat().send("Why is the sky blue?").text)

docs/guide/python.md has more.
"""

from thimble._chat import Chat
from thimble._errors import BudgetError, Error, UsageError
from thimble._files import Conversion, Plan, convert, plan
from thimble._model import Model
from thimble._native import VERSION
from thimble._options import ConvertOptions, ModelOptions, Sampling
from thimble._pictures import Picture
from thimble._reply import Delta, Reply, Stream
from thimble._tools import Tool, ToolCall
from thimble._video import Alert, Event, Frame, Video

__version__ = VERSION

__all__ = [
    "Alert",
    "BudgetError",
    "Chat",
    "Conversion",
    "ConvertOptions",
    "Delta",
    "Error",
    "Event",
    "Frame",
    "Model",
    "ModelOptions",
    "Picture",
    "Plan",
    "Reply",
    "Sampling",
    "Stream",
    "Tool",
    "ToolCall",
    "UsageError",
    "Video",
    "convert",
    "plan",
]
