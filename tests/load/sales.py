"""A project of sales and their customers."""

from tests.harness import group, model, source

CUSTOMER = model("Customer", "*Id:Integer", "Name")
SALES = (
    [
        source("sales", "id:Integer", "customer:Integer", "amount:Decimal(9,2)"),
        source("customers", "id:Integer", "name"),
    ],
    [model("Sale", "*Id:Integer", "Amount:Decimal(9,2)", relations=[{"to": "Customer"}]), CUSTOMER],
    [
        group("sales", "id>Sale.Id", "amount>Sale.Amount", "customer>Customer.Id"),
        group("customers", autoMap="Customer", loadingPattern="full"),
    ],
)


def sell(site, number, *rows):
    return site.deliver(number, *rows, header="id,customer,amount", name="sales").load()
