/* Finds the events of a metric's formula among a profile's metrics, however they were spelled. */
#pragma once

#include "profile/profile.h"

#define NO_RECORDED_EVENT UINT32_MAX

/* The metric of that name, in any letter case; or else of another name for the event, or one with
 * modifiers if the name has none. */
uint32_t find_recorded_event(const struct profile *profile, const char *name);

/* 'u' or 'k' if the name's modifiers keep it to user mode or the kernel; otherwise zero. */
char privilege_level(const char *name);
