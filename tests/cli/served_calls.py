"""A scripted model that reasons, says "ok" and then calls a tool, and some tools to offer it."""

import json

from scripted import token_of, write_scripted_checkpoint

# The script's last token is the marker. In a call all tokens tie, so a greedy reply takes the
# lowest, and ends after one call.
CALLING = r"""
{%- if tools %}<|im_start|>tools {{ tools | tojson }}<|im_end|>{% endif %}
{%- for turn in messages %}
    {{- '<|im_start|>' + turn.role + ':' }}
    {%- if turn.reasoning_content %}<think>{{ '\n' + turn.reasoning_content }}</think> {% endif %}
    {{- turn.content or '' }}
    {%- for call in turn.tool_calls %}
        {{- '<loc>' if loop.first else '&' }}{{ call.function.name }}=
        {{- call.function.arguments | tojson }}{{ '!' if loop.last }}
    {%- endfor %}
    {{- '<|im_end|>' }}
{%- endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant:
    {{- '<think></think>' if enable_thinking is false }}
{%- endif %}"""

ENDLESS_CALLS = {str(token_of("&")): 50}  # As a logit_bias.


def function(name, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {
        "name": name,
        "description": "Does it.",
        "parameters": parameters | {"additionalProperties": False},
    }


def tool(definition):
    return {"type": "function", "function": definition}


FAN = function("fan", speed={"enum": ["fast"]})
LAMP = function("lamp", area={"enum": ["café"]}, lit={"const": True})
ARGUMENTS = {"fan": {"speed": "fast"}, "lamp": {"area": "café", "lit": True}}
UNENFORCEABLE = {"type": "string", "pattern": r"(a)\1", "maxLength": 2}


def convert_calling_model(thimble, checkpoint, folder):
    write_scripted_checkpoint(checkpoint, folder, CALLING, special=("<loc>",))
    config = folder / "config.json"
    config.write_text(
        json.dumps(json.loads(config.read_text()) | {"max_position_embeddings": 8192})
    )
    thimble("convert", folder, "-o", folder / "m.thm", "--weights", "fp32")
    return folder / "m.thm"
