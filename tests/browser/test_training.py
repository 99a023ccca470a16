from playwright.sync_api import expect

from tests.browser.driving import fill_topic_training_form


def test_train_a_topic_and_make_it_a_gate(app):
    page = app.open("models")
    fill_topic_training_form(app)
    app.enter("Name", "spam")
    app.click("Start training")
    expect(app.part("trained_spam")).to_contain_text("ROC AUC")
    expect(app.part("curve_spam")).to_contain_text("Recall")
    expect(app.part("classes_spam")).to_contain_text("Negatives")
    app.click("Add beside the six")
    expect(page.get_by_text("It is in use")).to_be_visible()

    app.go("Tune")
    app.tab("Rule")
    app.click("Add gate")
    app.tab("Sweep")
    expect(app.part("sweep")).to_contain_text("Threshold on spam confidence")
    app.go("Score")
    app.part("words").get_by_role("radio", name="spam").click()
    expect(app.part("classifiers")).to_contain_text("spam")
    expect(app.part("words").locator("span[title]").first).to_be_visible()
