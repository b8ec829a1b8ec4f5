// Lets a form write into a part of a declaration, such as `format`, that is in the file only while it has a key.

export function section(values, key) {
  const part = values[key]?.constructor === Object ? values[key] : {};
  const keep = () => {
    if (Object.keys(part).length) values[key] = part;
    else delete values[key];
    return true;
  };
  return new Proxy(part, {
    set: (_, name, value) => Reflect.set(part, name, value) && keep(),
    deleteProperty: (_, name) => Reflect.deleteProperty(part, name) && keep(),
  });
}
