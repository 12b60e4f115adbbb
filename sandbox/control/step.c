#include "sandbox/control/step.h"

const struct field STEP_FIELDS[] = {
    {FIELD_NUMBER, offsetof(struct step_options, mark)},
    {FIELD_NUMBER, offsetof(struct step_options, subject)},
    {FIELD_LIST, offsetof(struct step_options, words)},
    {FIELD_END, 0},
};
