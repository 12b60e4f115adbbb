/* What to do when this machine refuses a part of the sandbox: the narrowest change that helps. */
#pragma once

const char *hints_for_namespaces(void);
const char *hints_for_proc(void);
const char *hints_for_cgroups(void);
