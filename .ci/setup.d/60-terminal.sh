# A real terminal, and the shells that errand integrates with.
apt_install tmux tmux
apt_install zsh zsh
apt_install fish fish
[ -r /usr/share/bash-completion/bash_completion ] || apt_install bash-completion bash-completion
