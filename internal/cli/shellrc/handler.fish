# Sends an unknown command to errand. To remove: errand shell-integration uninstall fish
if status is-interactive; and not functions fish_command_not_found | string match -q '*ERRAND_FROM_SHELL*'
    # fish always defines a handler. Single-word commands go to it only if it is user-defined.
    set -g _errand_min_words 2
    string match -q -- "$__fish_data_dir/*" (functions --details fish_command_not_found); and set _errand_min_words 1
    functions --erase _errand_earlier
    functions --copy fish_command_not_found _errand_earlier
    function fish_command_not_found
        # Require the command to start the entered line. In a loop or a prompt hook, it would be sent repeatedly.
        status current-commandline 2>/dev/null | read -lat typed
        if test "$typed[1]" = "$argv[1]"; and test (count $argv) -ge $_errand_min_words
            and not status stack-trace | string match -qr '^\s'
            and isatty stdin; and not set -q ERRAND_FROM_SHELL
            and not string match -q '*/*' -- $argv[1]; and command -q errand
            string join -- ' ' $argv | ERRAND_FROM_SHELL=1 command errand -p --permission-mode plan
        else
            _errand_earlier $argv
        end
    end
end
