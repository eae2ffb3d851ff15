#include "session/python_entry.h"

#include "base/text.h"
#include "channel/channel.h"
#include "channel/loadable.h"
#include "channel/python_hook.h"
#include "sources/preload/engine.h"

void add_python_settings(text_vector *settings, char *const *command, const char *library,
                         const char *channel)
{
    struct loadability check = check_command(command[0], getenv("PATH"), command);

    if (takes_hook(&check)) {
        const char *others = getenv(HOOK_VARIABLE);
        char *setting = allocate(hook_setting_size(others, library, channel), 1);
        write_hook_setting(setting, others, library, channel);
        vector_push(settings, setting);
    } else if (!check.cause) {
        vector_push(settings, preload_setting(library, command));
        vector_push(settings, format_text(CHANNEL_VARIABLE "=%s", channel));
    }
}
