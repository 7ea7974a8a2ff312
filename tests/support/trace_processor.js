// Run Perfetto's engine, which is built for a web worker, on requests from a file.
// Usage: node trace_processor.js ENGINE_FOLDER REQUESTS > REPLIES
const fs = require("fs"), path = require("path"), vm = require("vm");
const [folder, requests] = process.argv.slice(2);
const read = (name) => fs.readFileSync(path.join(folder, name));

Object.assign(globalThis, {
  self: globalThis,
  location: { href: "" },
  WorkerGlobalScope: class {},
  XMLHttpRequest: class {
    open(method, name) { this.response = read(name); }
    send() {}
  },
});
console.log = console.error;
vm.runInThisContext(`(process => {${read("engine_bundle.js")}\n})()`); // it must not see node
setTimeout(() => {
  const port = { postMessage: (reply) => process.stdout.write(reply) };
  globalThis.onmessage({ data: port });
  port.onmessage({ data: new Uint8Array(fs.readFileSync(requests)) });
});
