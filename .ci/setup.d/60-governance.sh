# OpenSSH generates approval keys and verifies signatures; unshare gives a test a private /etc.
apt_install ssh-keygen openssh-client
apt_install unshare util-linux
