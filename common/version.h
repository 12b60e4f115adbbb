/* The release that this tree builds. */
#pragma once

#define REDOUBT_VERSION "0.1.0"
#define REDOUBT_DATE "2026-12-26"
