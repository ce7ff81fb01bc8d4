package tfvalue

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// These conversions give what the framework's State.Get and State.Set give. Those compile a regular
// expression for every field of every struct, and took more time than all the rest of this provider.

// DecodeModel returns the known part of a value that has like's schema, or nil for a null one.
func DecodeModel[M any](ctx context.Context, like tfsdk.State, value tftypes.Value, diags *diag.Diagnostics) *M {
	if value.IsNull() {
		return nil
	}
	model := new(M)
	if err := decodeValue(ctx, like.Schema.Type(), KnownPart(value), reflect.ValueOf(model).Elem()); err != nil {
		diags.AddError("Cannot convert a value", err.Error())
	}
	return model
}

// EncodeModel is the reverse of DecodeModel.
func EncodeModel[M any](ctx context.Context, like tfsdk.State, model *M, diags *diag.Diagnostics) tftypes.Value {
	value, err := encodeValue(ctx, like.Schema.Type().TerraformType(ctx), reflect.ValueOf(model))
	if err != nil {
		diags.AddError("Cannot convert a value", err.Error())
		return like.Raw
	}
	return value
}

var frameworkValue = reflect.TypeFor[attr.Value]()

func isFrameworkValue(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.Implements(frameworkValue)
}

func decodeValue(ctx context.Context, typ attr.Type, value tftypes.Value, into reflect.Value) error {
	object, isObject := typ.(attr.TypeWithAttributeTypes)
	collection, isCollection := typ.(attr.TypeWithElementType)
	switch {
	case isFrameworkValue(into.Type()), !isObject && !isCollection:
		return decodeLeaf(ctx, typ, value, into)
	case value.IsNull():
		return nil
	case isCollection:
		return decodeElements(ctx, collection.ElementType(), Children(value), into)
	case into.Kind() == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	attributes := Children(value)
	return eachField(into, object.AttributeTypes(), func(name string, typ attr.Type, field reflect.Value) error {
		return decodeValue(ctx, typ, attributes[name], field)
	})
}

func decodeLeaf(ctx context.Context, typ attr.Type, value tftypes.Value, into reflect.Value) error {
	converted, err := typ.ValueFromTerraform(ctx, value)
	if err != nil {
		return err
	}
	if reflect.TypeOf(converted) == into.Type() {
		into.Set(reflect.ValueOf(converted))
	} else if diags := tfsdk.ValueAs(ctx, converted, into.Addr().Interface()); diags.HasError() {
		return errors.New(diags.Errors()[0].Detail())
	}
	return nil
}

func decodeElements(ctx context.Context, typ attr.Type, elements map[string]tftypes.Value, into reflect.Value) (err error) {
	if into.Kind() == reflect.Slice {
		into.Set(reflect.MakeSlice(into.Type(), len(elements), len(elements)))
		for i := range len(elements) {
			err = errors.Join(err, decodeValue(ctx, typ, elements[strconv.Itoa(i)], into.Index(i)))
		}
		return err
	}
	into.Set(reflect.MakeMapWithSize(into.Type(), len(elements)))
	for key, value := range elements {
		element := reflect.New(into.Type().Elem()).Elem()
		err = errors.Join(err, decodeValue(ctx, typ, value, element))
		into.SetMapIndex(reflect.ValueOf(key), element)
	}
	return err
}

func encodeValue(ctx context.Context, typ tftypes.Type, from reflect.Value) (tftypes.Value, error) {
	if isFrameworkValue(from.Type()) {
		value, _ := reflect.TypeAssert[attr.Value](from)
		return value.ToTerraformValue(ctx)
	}
	if kind := from.Kind(); (kind == reflect.Pointer || kind == reflect.Map || kind == reflect.Slice) && from.IsNil() {
		return tftypes.NewValue(typ, nil), nil
	}
	content, err := encodeContent(ctx, typ, reflect.Indirect(from))
	if err == nil {
		err = tftypes.ValidateValue(typ, content)
	}
	if err != nil {
		return tftypes.Value{}, err
	}
	return tftypes.NewValue(typ, content), nil
}

// encodeContent returns a value as tftypes.NewValue takes it.
func encodeContent(ctx context.Context, typ tftypes.Type, from reflect.Value) (_ any, err error) {
	switch typ := typ.(type) {
	case tftypes.Object:
		attributes := make(map[string]tftypes.Value, len(typ.AttributeTypes))
		return attributes, eachField(from, typ.AttributeTypes, func(name string, typ tftypes.Type, field reflect.Value) (err error) {
			attributes[name], err = encodeValue(ctx, typ, field)
			return err
		})
	case tftypes.Map:
		elements := make(map[string]tftypes.Value, from.Len())
		for entry := from.MapRange(); err == nil && entry.Next(); {
			elements[entry.Key().String()], err = encodeValue(ctx, typ.ElementType, entry.Value())
		}
		return elements, err
	case tftypes.List:
		return encodeItems(ctx, typ.ElementType, from)
	case tftypes.Set:
		return encodeItems(ctx, typ.ElementType, from)
	default:
		return from.Interface(), nil
	}
}

func encodeItems(ctx context.Context, typ tftypes.Type, from reflect.Value) (_ []tftypes.Value, err error) {
	items := make([]tftypes.Value, from.Len())
	for i := 0; i < len(items) && err == nil; i++ {
		items[i], err = encodeValue(ctx, typ, from.Index(i))
	}
	return items, err
}

// eachField pairs the fields of a model with the attributes that their tfsdk tags name.
func eachField[T any](model reflect.Value, attributes map[string]T, visit func(name string, typ T, field reflect.Value) error) error {
	if model.NumField() != len(attributes) {
		return fmt.Errorf("%s has %d fields for %d attributes", model.Type(), model.NumField(), len(attributes))
	}
	for field, value := range model.Fields() {
		name := field.Tag.Get("tfsdk")
		typ, found := attributes[name]
		if !found {
			return fmt.Errorf("%s.%s is no attribute", model.Type(), field.Name)
		}
		if err := visit(name, typ, value); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// CloneModel copies a model's pointers, maps and slices too, so that an edit of one shows against the copy.
func CloneModel[M any](model *M) *M {
	clone, _ := reflect.TypeAssert[*M](cloneValue(reflect.ValueOf(model)))
	return clone
}

func cloneValue(value reflect.Value) reflect.Value {
	clone := reflect.New(value.Type()).Elem()
	switch kind := value.Kind(); {
	case value.IsZero():
	case kind == reflect.Pointer:
		clone.Set(cloneValue(value.Elem()).Addr())
	case kind == reflect.Map:
		clone.Set(reflect.MakeMapWithSize(value.Type(), value.Len()))
		for key, element := range value.Seq2() {
			clone.SetMapIndex(key, cloneValue(element))
		}
	case kind == reflect.Slice:
		clone.Set(reflect.MakeSlice(value.Type(), value.Len(), value.Len()))
		for i := range value.Len() {
			clone.Index(i).Set(cloneValue(value.Index(i)))
		}
	case kind == reflect.Struct && !isFrameworkValue(value.Type()):
		for i := range value.NumField() {
			clone.Field(i).Set(cloneValue(value.Field(i)))
		}
	default:
		clone.Set(value)
	}
	return clone
}
