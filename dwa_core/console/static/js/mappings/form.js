// Frames the tabs that are typed into. Its bar stays in sight, with the buttons and with any refusal.

import { h } from "../shared/dom.js";
import { onEdit } from "../shared/forms.js";
import { saveBar, saving } from "../shared/saving.js";
import { lookAgain, session } from "../shared/shell.js";
import { GroupForm } from "./draft.js";

export class FormFrame {
  refusal = h("div.padded", { hidden: true });

  /** `redraw` draws the open tab again. */
  constructor(group, mapper, redraw) {
    const form = new GroupForm(group);
    const discard = () => {
      form.reset();
      this.refusal.hidden = true;
      redraw();
      lookAgain();
    };
    const takeUp = () => {
      redraw();
      return group.redescribe();
    };
    const submit = () => form.submit("Changed the group.", redraw);
    const save = async () => {
      group.status = { tone: "neutral", text: "" };
      group.listener.status();
      await saving(this.refusal, submit, { draft: form, redraw: takeUp });
    };
    Object.assign(this, { form, mapper });
    this.saveBar = saveBar("changes", { isDirty: () => form.isDirty, discard, save });
  }

  /** Draws a tab. `content` is given the values to write into. */
  draw(title, hint, content) {
    this.form.follow();
    const onkeydown = (event) => {
      const isTyping = event.target.matches("input, textarea") && !event.isComposing;
      if (event.key !== "Enter" || event.shiftKey || !isTyping) return;
      event.preventDefault();
      this.saveBar.querySelector(".saves").click();
    };
    const fields = h("fieldset.stack", { disabled: !session.mayEdit, onkeydown }, content(this.form.values));
    this.saveBar.update();
    this.mapper.drawStatus();
    return [
      h(
        "div.card.pinned",
        h("header", h("div.grow", h("h2", title), h("small", hint)), this.saveBar),
        this.mapper.statusLine,
        this.refusal,
      ),
      onEdit(fields, this.saveBar.update),
    ];
  }
}
