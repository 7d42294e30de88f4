"""Chats against transformers' rendering of a template. The templates are ours, and do what each
family's does for plain messages.
"""

import json

import pytest
from measures import reference_logits
from random_models import random_model
from transformers import PreTrainedTokenizerFast

TAKE_SYSTEM = """
{%- set has_system = messages[0].role == 'system' %}
{%- set system = messages[0].content if has_system else none %}
{%- set turns = messages[1:] if has_system else messages %}
"""
QWEN2 = (
    TAKE_SYSTEM
    + r"""
{%- if tools %}{{ tools | tojson(indent=2) }}{% endif %}
{{- '<|im_start|>system\n' ~ (system or 'You help.') ~ '<|im_end|>\n' }}
{%- for turn in turns %}
    {{- '<|im_start|>' + turn['role'] + '\n' + turn['content'] + '<|im_end|>\n' }}
{%- endfor %}
{{- '<|im_start|>assistant\n' if add_generation_prompt }}"""
)
QWEN3 = r"""
{%- set seen = namespace(last_user=-1) %}
{%- for turn in messages[::-1] %}
    {%- if turn.role == 'user' %}{% set seen.last_user = loop.revindex0 %}{% break %}{% endif %}
{%- endfor %}
{%- for turn in messages %}
    {%- set text = turn.content %}
    {%- if turn.role == 'assistant' and loop.index0 < seen.last_user and '</think>' in text %}
        {%- set text = text.split('</think>')[-1].lstrip('\n') %}
    {%- endif %}
    {{- '<|im_start|>' + turn.role + '\n' + text + '<|im_end|>\n' }}
{%- endfor %}
{{- '<|im_start|>assistant\n' }}"""
LLAMA3 = (
    TAKE_SYSTEM
    + r"""
{%- macro header(role) %}<|start_header_id|>{{ role }}<|end_header_id|>{{ '\n\n' }}{% endmacro %}
{{- bos_token + header('system') + 'Date: ' + date_string | default('unknown') + '\n\n' }}
{{- (system or '') | trim + '<|eot_id|>' }}
{%- for turn in turns %}{{ header(turn.role) + turn.content | trim }}<|eot_id|>{% endfor %}
{{- header('assistant') }}"""
)
LLAMA2 = (
    TAKE_SYSTEM
    + r"""
{%- for turn in turns %}
    {%- if (turn.role == 'user') != (loop.index % 2 == 1) %}
        {{- raise_exception('Take turns') }}
    {%- endif %}
    {%- set lead = '<<SYS>>\n' + system + '\n<</SYS>>\n\n' if has_system and loop.first else '' %}
    {%- set text = (lead + turn.content).strip() %}
    {{- bos_token + '[INST] ' + text + ' [/INST]' if turn.role == 'user'
        else ' ' + text + ' ' + eos_token }}
{%- endfor %}"""
)
MISTRAL = (
    TAKE_SYSTEM
    + r"""
{{- bos_token }}
{%- for turn in turns %}
    {%- if turn.role != 'user' %}{{ ' ' + turn.content + eos_token }}
    {%- else %}{{ ' [INST] ' }}
        {{- system + '\n\n' if has_system and loop.first }}{{ turn.content }} [/INST]
    {%- endif %}
{%- endfor %}"""
)
MISTRAL_SYSTEM_LAST = (
    MISTRAL.replace("loop.first", "loop.last")
    .replace("' [INST] '", "'[INST] '")
    .replace(" [/INST]", "[/INST]")
)
ZEPHYR = """{% for turn in messages %}
<|{{ turn.role }}|>
{{ turn.content }}{{ eos_token }}
{% endfor %}
<|assistant|>

"""

SYSTEM = {"role": "system", "content": " Be e\u0301lite. \n"}
FIRST = {"role": "user", "content": "\n Hi, it's 12345 😀\u3000"}
REPLY = {"role": "assistant", "content": "<think>\nHm.\n</think>\n\n Hello. \n"}
SECOND = {"role": "user", "content": "And you?\n"}
CHATS = [[FIRST], [SYSTEM, FIRST], [FIRST, REPLY, SECOND], [SYSTEM, FIRST, REPLY, SECOND]]


@pytest.mark.parametrize(
    ("template", "pipeline", "name"),
    [
        pytest.param(QWEN2, "qwen2", "chatml", id="Qwen2"),
        pytest.param(QWEN3, "qwen2", "chatml", id="Qwen3"),
        pytest.param(LLAMA3, "llama3", "llama3", id="Llama 3"),
        pytest.param(LLAMA2, "llama2", "llama2", id="Llama 2"),
        pytest.param(MISTRAL, "mistral", "mistral", id="Mistral"),
        pytest.param(MISTRAL_SYSTEM_LAST, "metaspace", "mistral", id="Mistral, system last"),
        pytest.param(ZEPHYR, "llama2", "zephyr", id="TinyLlama"),
    ],
)
def test_a_chat_gets_the_references_reply(thimble, converted, template, pipeline, name):
    model = random_model()
    path = converted(model, pipeline=pipeline, template=template)
    assert thimble.json("info", path)["chat_format"] == name
    reference = PreTrainedTokenizerFast(
        tokenizer_file=str(path.parent / "tokenizer.json"), bos_token="<s>", eos_token="</s>"
    )
    # We keep the system's text in the first turn, where it can stay pinned.
    for chat in CHATS[:-1] if template is MISTRAL_SYSTEM_LAST else CHATS:
        ids = reference.apply_chat_template(
            chat, chat_template=template, add_generation_prompt=True, return_dict=False
        )
        flags = ["--messages", "-", "--temp", 0, "-n", 4, "--cache-type", "fp16"]
        reply = thimble.json("run", path, *flags, stdin=json.dumps(chat).encode())
        assert (reply["prompt_tokens"], len(reply["tokens"])) == (len(ids), 4)
        logits = reference_logits(model, ids + reply["tokens"][:-1], first=len(ids) - 1)
        assert (logits.amax(1) - logits[range(4), reply["tokens"]]).max() < 0.01  # A near tie.
