"""The text to grade for each of TRL's completions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from soundproof.llm.response import content_text, reasoning_text
from soundproof.text.answer import marks_reasoning, opens_reasoning, reply_text

TextOrChat = str | Sequence[Mapping[str, Any]]


def completion_text(completion: TextOrChat, prompt: TextOrChat, ids: Sequence[int], trainer: Any) -> str:
    """The model's last message, of which a tool's output is never a part.

    TRL's text shows neither where it was cut off, nor what the chat template opened, nor special tokens such
    as `[THINK]`. The `trainer`'s tokenizer tells all three. Without a trainer, the text alone decides.
    """
    chat = [{"role": "assistant", "content": completion}] if isinstance(completion, str) else completion
    message = next((each for each in reversed(chat) if each.get("role") == "assistant"), {})
    content, reasoning = content_text(message.get("content")), reasoning_text(message)
    tokenizer = getattr(trainer, "processing_class", None)
    if tokenizer is None or not ids:
        opened = opens_reasoning(_end_of(prompt)) or None
        return reply_text(content, reasoning=reasoning, cut_off=None, opened=opened)
    # A turn ends with a special token.
    cut_off = bool(tokenizer.decode(ids[-1:], skip_special_tokens=True))
    if len(chat) == 1 and not reasoning:
        whole = tokenizer.decode(ids if cut_off else ids[:-1], skip_special_tokens=False)
        content = whole if marks_reasoning(whole) else content
    if cut_off and not _end_of(prompt) and not isinstance(prompt, str):
        options = getattr(trainer.args, "chat_template_kwargs", None) or {}
        prompt = tokenizer.apply_chat_template(prompt, tokenize=False, add_generation_prompt=True, **options)
    return reply_text(content, reasoning=reasoning, cut_off=cut_off, opened=opens_reasoning(_end_of(prompt)))


def _end_of(prompt: TextOrChat) -> str:
    """The text that the model continues. In a chat, that is a last message in the model's own role."""
    if isinstance(prompt, str):
        return prompt
    return content_text(prompt[-1].get("content")) if prompt and prompt[-1].get("role") == "assistant" else ""
