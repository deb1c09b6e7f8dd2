// server-everything listens on every interface. Preloaded, this binds it to a
// free port on loopback instead, and prints the port.
const { Server } = require("node:net");
const listen = Server.prototype.listen;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.log(`port ${this.address().port}`));
};
