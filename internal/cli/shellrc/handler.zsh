# Sends an unknown command to errand. To remove: errand shell-integration uninstall zsh
if (( $+functions[command_not_found_handler] )) && [[ $functions[command_not_found_handler] != *ERRAND_FROM_SHELL* ]]; then
  functions[_errand_earlier]=$functions[command_not_found_handler]
fi
command_not_found_handler() {
  # Require the command to start the entered line. In a loop, it would be sent repeatedly.
  local typed=$history[$HISTCMD]
  if [[ -o interactive && -o shinstdin && $ZSH_EVAL_CONTEXT == toplevel:shfunc && -t 0 && -t 1 && -z ${ERRAND_FROM_SHELL-} ]] &&
    [[ ${typed//[\\\'\"]/} == "${1//[\\\'\"]/}"* ]] && (( $# > 1 || ! $+functions[_errand_earlier] )) && whence -p errand >/dev/null; then
    print -r -- "$@" | ERRAND_FROM_SHELL=1 command errand -p --permission-mode plan
  elif (( $+functions[_errand_earlier] )); then
    _errand_earlier "$@"
    return
  else
    print -ru2 -- "zsh: command not found: $1"
  fi
  return 127
}
