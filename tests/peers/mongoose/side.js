// Mongoose's side: reads turns from standard input and answers each with its time and results, all as BSON.
import mongoose from "mongoose";

const { BSON } = mongoose.mongo;
const [uri, dbName] = process.argv.slice(2);
await mongoose.connect(uri, { dbName, autoCreate: false, autoIndex: false });

const fields = (name, first, last, type) =>
  Object.fromEntries(Array.from({ length: last - first + 1 }, (_, n) => [name + (first + n), type]));
const part = (definition) => new mongoose.Schema(definition, { _id: false });
const model = (name, definition) => mongoose.model(name, new mongoose.Schema(definition, { versionKey: false }), name);

const small = { ...fields("text", 0, 6, String), ...fields("number", 1, 6, Number) };
const texts = part({ key: String, ...fields("text", 1, 15, String) });
const numbers = part(fields("number", 1, 15, Number));
const Small = model("small", small);
const Linked = model("linked", { owner: mongoose.Schema.Types.ObjectId, ...small });
const Large = model("large", { ...fields("text", 1, 125, String), ...fields("number", 1, 125, Number), image: Buffer });
const Nested = model("nested", { ...fields("texts", 1, 5, texts), list: [texts], ...fields("numbers", 1, 7, numbers) });

const create = (Model) => async (document) => void (await Model.create(document));
const update = (Model, path) => async ([_id, text]) => {
  await Model.updateOne({ _id }, { $set: { [path]: text } });
};
const calls = {
  CreateSmall: create(Small),
  CreateMerged: create(Small),
  CreateLarge: create(Large),
  CreateNested: create(Nested),
  UpdateSmall: update(Small, "text1"),
  UpdateLarge: update(Large, "text1"),
  UpdateNested: update(Nested, "texts1.text1"),
  Get: (id) => Small.findById(id),
  FindByOwner: (owner) => Linked.find({ owner }),
  FindByPart: (key) => Nested.find({ "texts1.key": key }),
  FindByElement: (key) => Nested.find({ "list.key": key }),
  ReadAll: () => Small.find(),
};

async function run({ turn: { call, callers, inputs }, lean }) {
  const each = inputs.length / callers;
  const shares = Array.from({ length: callers }, (_, n) => inputs.slice(n * each, (n + 1) * each));
  const caller = async (share) => {
    const outputs = [];
    for (const input of share) outputs.push(await (lean ? calls[call](input).lean() : calls[call](input)));
    return outputs;
  };
  const start = performance.now();
  const outputs = await Promise.all(shares.map(caller));
  return { seconds: (performance.now() - start) / 1000, outputs: outputs.flat() };
}

const send = (answer) => process.stdout.write(BSON.serialize(answer));
send({ versions: `Mongoose ${mongoose.version} on Node ${process.versions.node}` });

// A request is sent only after the last was answered, so the input never holds two.
let chunks = [];
let received = 0;
for await (const chunk of process.stdin) {
  chunks.push(chunk);
  received += chunk.length;
  if (received < 4 || received < Buffer.concat(chunks, 4).readInt32LE()) continue;
  const request = BSON.deserialize(Buffer.concat(chunks), { promoteBuffers: true });
  [chunks, received] = [[], 0];
  send(await run(request));
}
await mongoose.disconnect();
