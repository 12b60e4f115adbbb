#include "kernel/session/prompts.h"

void prompts_ask(struct prompts *self, enum prompt_kind kind, struct slice content)
{
    self->has_left_one |= self->open != PROMPT_NONE;
    self->open = kind;
    timeout_pause(self->timeout);
    self->events->prompt(self->context, content);
}

bool prompts_answer(struct prompts *self, struct passwords *passwords, struct slice value)
{
    enum prompt_kind kind = self->open;
    if (kind == PROMPT_NONE)
        return false;
    self->open = PROMPT_NONE;
    timeout_resume(self->timeout);
    if (kind == PROMPT_REVIEW)
        return true;
    frame_append_part(&self->answers, kind == PROMPT_PASSWORD ? SLICE("null") : value);
    if (kind == PROMPT_PASSWORD)
        passwords_add(passwords, value);
    process_return_text(self->timeout->process, value);
    return false;
}

void prompts_close(struct prompts *self)
{
    if (self->open != PROMPT_NONE)
        process_return_text(self->timeout->process, SLICE("null"));
    self->open = PROMPT_NONE;
}
