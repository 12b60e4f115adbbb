#include "sandbox/control/step.h"

const struct field STEP_FIELDS[] = {FIELD_OF(step_options, mark),
                                    FIELD_OF(step_options, subject),
                                    FIELD_OF(step_options, words),
                                    {FIELD_END, 0}};
