# Sends an unknown command to errand. To remove: errand shell-integration uninstall bash
if _errand_old=$(declare -f command_not_found_handle) && [[ $_errand_old != *ERRAND_FROM_SHELL* ]]; then
  eval "_errand_earlier${_errand_old#command_not_found_handle}"
fi
unset _errand_old
command_not_found_handle() {
  local IFS=' ' earlier typed=
  earlier=$(declare -F _errand_earlier) || true
  # Require the command to start the entered line. In a loop or a prompt hook, it would be sent repeatedly.
  if [[ $- == *i* && $- != *c* && -t 0 && -t 1 && ${#FUNCNAME[@]} == 1 && -z ${ERRAND_FROM_SHELL-} ]]; then
    read -r _ typed <<<"$(HISTTIMEFORMAT='' builtin history 1)"
  fi
  if [[ -n $1 && -n $typed && ${typed//[\\\'\"]/} == "${1//[\\\'\"]/}"* && ($# -gt 1 || -z $earlier) ]] && type -P errand >/dev/null; then
    printf '%s\n' "$*" | ERRAND_FROM_SHELL=1 command errand -p --permission-mode plan
  elif [[ -n $earlier ]]; then
    _errand_earlier "$@"
    return
  else
    printf 'bash: %s: command not found\n' "$1" >&2
  fi
  return 127
}
