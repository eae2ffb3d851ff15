#include "channel/python_hook.h"

#include <string.h>

size_t hook_setting_size(const char *others, const char *library, const char *channel)
{
    return sizeof HOOK_VARIABLE "=" HOOK_FOLDER "::" NO_FOLDER + strlen(others ? others : "") +
           strlen(library) + strlen(channel);
}

void write_hook_setting(char *setting, const char *others, const char *library, const char *channel)
{
    char *end = stpcpy(stpcpy(setting, HOOK_VARIABLE "="), library);

    while (end[-1] != '/' && end[-1] != '=')
        end--;
    end = stpcpy(stpcpy(end, HOOK_FOLDER ":" NO_FOLDER), channel);
    /* An empty entry would stand for the current folder. */
    if (others && *others)
        stpcpy(stpcpy(end, ":"), others);
}

struct hook_entries find_hook(const char *list)
{
    static const char joint[] = "/" HOOK_FOLDER ":" NO_FOLDER "/";
    const char *entry = list;

    for (const char *at = list; at && *at; at++) {
        if (*at == ':')
            entry = at + 1;
        if (*at != '/' || strncmp(at, joint, sizeof joint - 1) != 0)
            continue;
        char *channel = strchr(at, ':') + sizeof NO_FOLDER;
        return (struct hook_entries){
            .start = (char *)entry, .channel = channel, .end = channel + strcspn(channel, ":")};
    }
    return (struct hook_entries){0};
}
