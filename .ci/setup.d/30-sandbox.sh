# Toolchains to run in the sandbox, and the tools that its tests use to configure network namespaces.
apt_install ip iproute2
apt_install setpriv util-linux
apt_install curl curl
apt_install perl perl
apt_install cc build-essential
apt_install npm npm
apt_install pytest python3-pytest
apt_install cargo cargo
apt_install mvn maven
